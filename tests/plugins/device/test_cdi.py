"""`cdi: true` with the device-plugin API."""

import pytest

from devherd.demo.kubelet import Rejected
from tests.rigs import cdi, gadgets
from tests.rigs.folders import remove_folder
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

COWS = resource("cow")


def container(service, answer):
    """The device numbers that a container would get now, or None if it could not start."""
    try:
        names = [each.name for each in answer.cdi_devices]
        return list(cdi.device_numbers(service.cdi_dir, names).values())
    except cdi.Unresolvable:
        return None


@pytest.fixture
def partition(disk, udevd):
    made = disk.plug("cdi_cow")
    udevd.settle()
    made.node.chmod(0o660)
    return made


def rule(**options):
    match = {"subsystem": "block", "properties": {"ID_PART_ENTRY_NAME": "cdi_cow"}}
    return {"name": "cow", "match": match, "containerPath": "/dev/mine", **options}


@pytest.fixture
def pod(partition, service, kubelet):
    service.configure(resources=[rule()], cdi=True).start()
    wait_until(lambda: kubelet.devices(COWS), "the list")
    return kubelet.admit("user", COWS)


def test_the_spec_follows_its_device_and_goes_with_its_pod(pod, partition, service, kubelet):
    assert not pod.answer.devices
    assert pod.answer.envs["EXAMPLE_COM_COW_PATHS"] == "/dev/mine"
    assert container(service, pod.answer) == [partition.device_number]
    [edits] = cdi.entries(service.cdi_dir).values()
    assert edits["deviceNodes"][0]["fileMode"] == 0o660

    partition.unplug()
    wait_until(lambda: not cdi.specs(service.cdi_dir), "the spec to go")
    with pytest.raises(Rejected):
        kubelet.start_container("user")
    wanted = [partition.disk.plug("cdi_cow", guid=partition.guid).device_number]
    wait_until(lambda: container(service, pod.answer) == wanted, "the spec to follow")
    kubelet.delete_pod("user")
    wait_until(lambda: not cdi.specs(service.cdi_dir), "the spec to go")


@pytest.mark.parametrize("still_on", [True, False], ids=["on", "turned off meanwhile"])
def test_specs_are_back_before_we_register(pod, partition, service, kubelet, still_on):
    service.stop()
    remove_folder(service.cdi_dir)
    at_registration = []
    kubelet.before_register = lambda *_: at_registration.append(container(service, pod.answer))
    service.configure(resources=[rule(cdi=still_on)], cdi=True).start()
    assert wait_until(lambda: at_registration, "a registration")[0] == [partition.device_number]


def test_a_restart_follows_a_usb_bus_node_but_never_to_other_hardware(service, kubelet, testbed):
    def paths():
        specs = cdi.entries(service.cdi_dir).values()
        return [node["path"] for edits in specs for node in edits["deviceNodes"]]

    testbed.add(gadgets.usb_device(1, "0764:0501", "UPS1", address=5))
    groups = [{"usb": [{"vendor": "0764", "product": "0501"}]}]
    service.configure(devices=[{"name": "ups", "groups": groups, "cdi": True}]).start()
    wait_until(lambda: kubelet.devices(resource("ups")), "the list")
    kubelet.admit("nut", resource("ups"))
    testbed.remove(testbed.syspath("1-1"))
    testbed.add(gadgets.usb_device(1, "0764:0501", "UPS1", address=6))
    wait_until(lambda: paths() == ["/dev/bus/usb/001/006"], "the spec to follow")
    kubelet.start_container("nut")

    service.stop()
    remove_folder(service.state_dir)  # The stored answer alone must tell.
    testbed.remove(testbed.syspath("1-1"))
    testbed.add(gadgets.usb_device(1, "0764:0501", "OTHER", address=6))
    service.start().wait_until_ready()
    with pytest.raises(Rejected):
        kubelet.start_container("nut")
    assert paths() == []


def test_a_directory_that_cannot_be_written_refuses_the_pod_by_name(service, kubelet, sticks):
    sticks.plug("cow")
    service.cdi_dir.write_text("a file in its place")
    service.configure(resources=[sticks.rule("cow", cdi=True)]).start()
    wait_until(lambda: kubelet.devices(COWS), "the list")
    with pytest.raises(Rejected, match="--cdi-dir"):
        kubelet.admit("user", COWS)
