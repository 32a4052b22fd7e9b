"""The NVML helper: there only when it is needed, and never in the way of anything else."""

import os
import signal

import pytest

from tests.rigs.gpus import GPU
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

OTHER = {"resources": [{"name": "null", "match": {"path": "/dev/null"}}]}


def wait_for_the_other(kubelet):
    wait_until(lambda: kubelet.devices(resource("null")), "the other resource")


def has_only_been_healthy(kubelet, uuid):
    connections = [each for each in kubelet.manager.connections if each.resource == GPU]
    lists = [[(d.ID, d.health) for d in each.devices] for c in connections for each in c.lists]
    return all(each == [(uuid, "Healthy")] for each in lists)


@pytest.mark.parametrize(
    "without",
    [{"partitions": [{"matcher": "no_such_(.*)"}]}, {**OTHER, "isolation": "shared"}],
    ids=["no other resource", "shared"],
)
def test_the_helper_comes_and_goes_with_the_rule(service, kubelet, driver, configure, without):
    uuid = driver.add()
    service.configure(**without).start().wait_until_ready()
    before = service.pids()
    assert "nvml" not in before
    configure(without)
    service.process.send_signal(signal.SIGHUP)
    kubelet.wait_for_list(GPU, [uuid])
    service.configure(**without).process.send_signal(signal.SIGHUP)
    wait_until(lambda: service.pids() == before, "the helper to go, and the rest to stay")


def test_a_late_driver_is_waited_for(service, kubelet, driver, configure):
    uuid = driver.add()
    driver.set(error="DRIVER_NOT_LOADED")
    configure(OTHER).start()
    wait_for_the_other(kubelet)
    service.wait_for_warning("GPUs are not offered yet: NVML says: Driver Not Loaded")
    assert kubelet.devices(GPU) is None
    driver.set(error=None)
    kubelet.wait_for_list(GPU, [uuid])
    driver.set(error="DRIVER_NOT_LOADED")
    kubelet.wait_for_list(GPU, unhealthy=[uuid])
    assert not service.logs(message="process exited")


def test_no_start_announces_known_gpus_as_gone(service, kubelet, driver, configure):
    uuid = driver.add()
    configure(OTHER).start()
    kubelet.wait_for_list(GPU, [uuid])
    catalog = service.state_dir / "catalog.json"
    wait_until(lambda: catalog.exists() and uuid in catalog.read_text(), "the state to be saved")
    service.stop()
    driver.set(hang="nvmlInitWithFlags")
    service.start()
    hung = driver.wait_until_hung()
    status = service.wait_for_warning("NVML is starting")
    assert [each.name for each in status.resources] == [resource("null")]
    wait_for_the_other(kubelet)
    driver.set(hang=None)
    os.kill(hung, signal.SIGKILL)
    kubelet.wait_for_list(GPU, [uuid])

    (driver.root / f"{hung}.hung").unlink()
    driver.set(hang="nvmlInitWithFlags")
    os.kill(service.pid("nvml"), signal.SIGKILL)
    driver.wait_until_hung()
    os.kill(old := service.pid("discovery"), signal.SIGKILL)
    service.wait_for_new_pid("discovery", old)
    assert [each.name for each in service.wait_until_ready().resources] == [resource("null"), GPU]
    assert has_only_been_healthy(kubelet, uuid)


def test_a_hang_is_told_of_and_ends_in_a_new_helper(service, kubelet, driver, configure):
    uuid = driver.add()
    configure(OTHER).start()
    kubelet.wait_for_list(GPU, [uuid])
    wait_for_the_other(kubelet)
    before = service.pids()
    driver.set(hang="nvmlEventSetWait_v2")
    hung = driver.wait_until_hung()
    driver.set(hang=None)
    kubelet.admit("other", resource("null"))
    kubelet.admit("pod", GPU)
    service.wait_for_warning("NVML has stopped answering")
    after = service.wait_for_new_pid("nvml", hung)
    assert service.pids() == {**before, "nvml": after}
    service.wait_for_status(
        lambda status: "NVML" not in str(status.warnings), "the warning to clear"
    )
    assert has_only_been_healthy(kubelet, uuid)
    driver.xid(0, 79)
    kubelet.wait_for_list(GPU, unhealthy=[uuid])
