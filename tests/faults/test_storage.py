"""The state file is of no use, or a directory of ours cannot be written to."""

import contextlib
import json
import os
import signal

import pytest

from chassis.names import DISCOVERY
from chassis.state.file import MOST_SET_ASIDE
from discovery.output.store import FILE_NAME
from tests.rigs.hangs import freeze
from tests.rigs.herd import COWS, Herd
from tests.rigs.volumes import Volume
from tests.rigs.waiting import wait_until


@pytest.fixture
def herd(service, kubelet, sticks):
    return Herd(service, kubelet, sticks)


def saved_units(service):
    """Whether present, by name."""
    try:
        resources = json.loads((service.state_dir / FILE_NAME).read_bytes())["resources"]
    except (OSError, ValueError, KeyError):
        return {}
    return {u["name"]: u["gone_since"] is None for r in resources.values() for u in r["units"]}


def with_departed_unit(**fields):
    unit = {"name": "x", "ids": ["x"], "numa_node": None, "hardware": [], "place": ""}
    resources = {COWS: {"rule": "", "units": [{**unit, "gone_since": 2**31, **fields}]}}
    return json.dumps({"format": 1, "resources": resources, "vacated": []}).encode()


USELESS = [
    (b"", "corrupt"),
    (b'{"format": 1, "resources": {"exa', "corrupt"),
    (b"\xff\0" * 100, "corrupt"),
    (b"[" * 100_000, "corrupt"),
    (with_departed_unit(numa_node=2**70), "corrupt"),
    (with_departed_unit(gone_since=10**400), "corrupt"),
    (b'{"format": 3, "shelves": []}', "has format 3"),
]


def test_a_useless_state_file_is_set_aside_and_serving_goes_on(herd, service):
    cows = herd.start().wait_for_truth(COWS)
    wait_until(lambda: saved_units(service), "the first save")
    for content, why in USELESS:
        freeze(pid := service.pid(DISCOVERY))
        (service.state_dir / FILE_NAME).write_bytes(content)
        os.kill(pid, signal.SIGKILL)
        service.wait_for_new_pid(DISCOVERY, pid)
        service.wait_until_ready()
        service.wait_for_warning(why)
        wait_until(lambda: len(saved_units(service)) == 2, "a new state file")
        assert max(service.state_dir.glob("*set-aside*")).read_bytes() == content
    assert len(service.logs(message="the state file is set aside")) == len(USELESS)
    assert len(list(service.state_dir.glob("*set-aside*"))) == MOST_SET_ASIDE
    assert (cows.is_open, len(cows.lists)) == (True, 1)
    herd.assert_healed()


@pytest.mark.parametrize(
    ("fault", "why"), [(Volume.full, "No space left"), (Volume.read_only, "Read-only")]
)
def test_serving_goes_on_without_the_state_directory_and_saving_resumes(
    root, herd, service, fault, why
):
    with contextlib.closing(Volume(service.state_dir)) as volume:
        with fault(volume):
            herd.start()
            service.wait_for_warning(why)
        service.wait_for_status(lambda status: why not in str(status.warnings), "it to clear")
        assert saved_units(service)

        with fault(volume):
            herd.unplug(COWS, "cow0")
            service.wait_for_warning(why)
            herd.assert_healed()


def test_a_report_that_cannot_be_renewed_is_not_believed(root, herd, service, kubelet):
    with contextlib.closing(Volume(service.runtime.path)) as volume:
        herd.start()
        with volume.full():
            kubelet.stop()
            service.wait_for_status(lambda status: not status.ready, "the loss to be admitted")
            kubelet.start()
            herd.plug(COWS)
            herd.wait_for_truth(COWS)
        herd.assert_healed()
        service.stop()
