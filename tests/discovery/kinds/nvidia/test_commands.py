"""Commands read the GPUs without the service, in a process that they can give up on."""

import pytest

from chassis.process.memory import Budget
from discovery.kinds.nvidia.following import probe
from tests.rigs import procfs


@pytest.fixture
def read(driver, folder, monkeypatch):
    for name, value in driver.environment.items():
        monkeypatch.setenv(name, value)
    return lambda **options: probe(folder, **options)


def test_explain_shows_a_gpu_and_changes_nothing(service, driver, configure):
    uuid = driver.add()
    explained = configure().cli_json("explain", "gpu")
    assert (explained["live"], explained["offered"]) == (False, True)
    assert explained["resources"][0]["units"][0]["env"] == {"NVIDIA_VISIBLE_DEVICES": uuid}
    assert not service.state_dir.exists()


def test_check_says_why_there_are_none_and_counts_the_helpers_memory(driver, configure):
    driver.set(error="LIBRARY_NOT_FOUND")
    found = configure().cli_json("check")
    assert found["resources"] == []
    assert "libnvidia-ml.so.1 is not found" in found["warnings"][0]
    assert found["memory_mib"] == Budget().needed_mib(1) + 50


def test_a_gpu_that_cannot_be_heard_is_in_trouble_unless_it_never_can(driver, read):
    driver.add(events_error="UNKNOWN")
    driver.add(events_error="NOT_SUPPORTED")
    driver.add(error="NO_PERMISSION")
    reading = read()
    deaf, old = reading.gpus
    assert deaf.trouble == "cannot listen for its Xids: Unknown Error"
    assert (old.trouble, old.reports_xids) == ("", False)
    assert reading.warnings == ("NVML cannot read GPU 2: Insufficient Permissions",)


def test_a_hang_is_given_up_on(driver, read):
    driver.set(hang="nvmlInitWithFlags")
    for limit in (1, 2, 4, 8, 16):  # On a slow machine it may be killed before it gets that far.
        assert read(limit=limit).trouble == f"NVML did not answer in {limit} s"
        if hung := list(driver.root.glob("*.hung")):
            break
    assert [procfs.is_alive(int(file.stem)) for file in hung] == [False]
