import os
import signal

from tests.rigs.claims import result
from tests.rigs.dra_node import DRA
from tests.rigs.gpus import Driver
from tests.rigs.waiting import wait_until


def test_a_start_takes_nothing_from_a_gpus_claim_while_nvml_is_slow(node, service, folder):
    gpus = Driver(folder / "driver")
    service.environment.update(gpus.environment)
    uuid = gpus.add()
    node.start(gpus={"devRoot": str(gpus.root)})
    name = node.wait_for_units(uuid)[uuid]
    assert node.pool()[name]["serial"] == uuid
    claim = node.claim("mine", name)
    prepared = node.prepare(claim)
    wait_until(lambda: uuid in (service.state_dir / "catalog.json").read_text(), "the state")
    former = list(node.watcher.drivers)
    service.stop()

    gpus.set(hang="nvmlInitWithFlags")
    service.start()
    hung = gpus.wait_until_hung()
    service.wait_for_status(
        lambda status: status.driver and status.driver["out_of_sync"] and service.pid(DRA),
        "the driver to wait",
    )
    assert not service.status().ready
    assert list(service.cdi_dir.glob("*.json"))
    gpus.set(hang=None)
    os.kill(hung, signal.SIGKILL)
    node.watcher.wait_for_driver(other_than=former)
    assert node.prepare(claim) == prepared
    assert not service.logs(message="no container can start with a claimed device")


def test_admin_access_may_have_several_shares(node, service, folder):
    gpus = Driver(folder / "driver")
    service.environment.update(gpus.environment)
    uuid = gpus.add()
    node.start(gpus={"devRoot": str(gpus.root), "shares": 2, "oneShareEach": True})
    node.wait_for_units(uuid, uuid)
    greedy = node.claim("greedy", *node.pool())
    assert "at most 1" in node.driver.prepare(greedy)[greedy.uid].error
    monitor = node.claim("monitor", *(result(name, adminAccess=True) for name in node.pool()))
    assert len(node.prepare(monitor).devices) == 2
