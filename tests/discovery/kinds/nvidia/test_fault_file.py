"""The state file of faults, and the command that clears them."""

import argparse
import asyncio
import json
import shutil
from dataclasses import replace

import pytest

from chassis.errors import UsageError
from chassis.settings import Settings
from devherd.commands import clear_fault
from discovery.kinds.nvidia.nvml.faults import FaultFile, FaultStore, with_signs
from discovery.kinds.nvidia.readings import Gpu, Signs

SICK = Gpu("GPU-0", 0, 0, "0000:3a:00.0", xids=(48,))


def saved(store, *gpus):
    async def save():
        await store.save()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    for gpu in gpus:
        store.add(gpu)
    asyncio.run(save())


def test_a_file_that_is_removed_is_written_again(tmp_path):
    file = FaultFile(tmp_path / "state")
    saved(store := FaultStore(file, {}), SICK)
    shutil.rmtree(tmp_path / "state")
    saved(store)
    assert store.faults == file.read() == {SICK.uuid: SICK}


@pytest.mark.parametrize("content", [b"\xff{", b'{"format": 2}', b'{"format": 1, "gpus": 3}'])
def test_a_file_of_no_use_is_set_aside_and_known_faults_are_saved_again(tmp_path, content):
    file = FaultFile(tmp_path)
    store = FaultStore(file, {})
    saved(store, SICK)
    file.path.write_bytes(content)
    saved(store)
    assert store.faults == file.read() == {SICK.uuid: SICK}
    assert [each.read_bytes() for each in tmp_path.glob("*.set-aside-*")] == [content]


def test_a_storm_of_one_xid_is_written_once(tmp_path):
    store = FaultStore(FaultFile(tmp_path), {})
    news = [store.add(replace(SICK, xids=(xid,))) for xid in (13, 13, 48, 13)]
    assert (news, store.faults[SICK.uuid].xids) == ([True, False, True, False], (13, 48))


def test_a_reboot_clears_the_faults(tmp_path):
    file = FaultFile(tmp_path)
    saved(FaultStore(file, {}), SICK)
    stored = json.loads(file.path.read_text())
    assert (stored["format"], list(FaultFile(tmp_path).read())) == (1, [SICK.uuid])
    file.path.write_text(json.dumps({**stored, "boot_id": "an earlier one"}))
    assert FaultFile(tmp_path).read() == {}


@pytest.fixture
def clear(folder):
    """Runs the command on two faulty GPUs, with no service. Returns those that are left."""
    file = FaultFile(folder)
    for gpu in (SICK, Gpu("GPU-1", 1, 5, "0000:3b:00.0", lost=True)):
        saved(FaultStore(file, {}), gpu)

    def run(name):
        settings = Settings.resolve({"state_dir": str(folder), "runtime_dir": str(folder)})
        clear_fault.main(settings, argparse.Namespace(name=name))
        return list(file.read())

    return run


@pytest.mark.parametrize(
    "name", ["GPU-1", "GPU-1::3", "1", "nvidia5", "/dev/nvidia5", "nvidia5/gi1", "0000:3b:00.0"]
)
def test_one_gpu_is_cleared_by_any_of_its_names(clear, name):
    assert clear(name) == [SICK.uuid]


def test_no_name_clears_all_and_a_wrong_one_none(clear, capsys):
    with pytest.raises(UsageError, match="there are nvidia0, nvidia5"):
        clear("nvidia7")
    assert clear(None) == []
    assert capsys.readouterr().out.count("cleared") == 2


def test_a_question_that_fails_once_does_not_bring_a_cleared_sign_back():
    gpu, sign = Gpu("GPU-0", 0, 0, ""), "1 uncorrected memory error"
    cleared = {gpu.uuid: replace(gpu, known_signs=(sign,))}
    assert with_signs(gpu, Signs(are_complete=False), cleared) is None
    assert with_signs(gpu, Signs(are_complete=True), cleared).known_signs == ()
