"""Devices that want one path in a container all stay reachable."""

from tests.rigs import cdi, gadgets
from tests.rigs.claims import cdi_ids
from tests.rigs.service import resource
from tests.safety.dialects import by_path


def test_two_claims_that_want_one_path_both_stay_reachable(node, sticks):
    units = [sticks.plug(name) for name in ("cow0", "goat0")]
    node.start(*(sticks.rule(name, containerPath="/dev/it") for name in ("cow", "goat")))
    devices = node.wait_for_units(*units)
    answers = [
        node.prepare(node.claim(n, devices[u]))
        for n, u in zip(("left", "right"), units, strict=True)
    ]
    numbers = cdi.device_numbers(
        node.service.cdi_dir, [each for a in answers for each in cdi_ids(a)]
    )
    cow, goat = ((sticks.folder / name).stat().st_rdev for name in ("cow0", "goat0"))
    assert numbers == {"/dev/it": goat, "/dev/it-left": cow, "/dev/it-right": goat}


def test_two_resources_that_want_one_path_both_stay_reachable(service, kubelet, sticks):
    for name in ("cow0", "goat0"):
        sticks.plug(name)
    rules = [sticks.rule(name, containerPath="/dev/it") for name in ("cow", "goat")]
    service.configure(resources=rules).start().wait_until_ready()
    for name in ("cow", "goat"):
        answer = kubelet.admit(name, resource(name)).answer
        assert [each.container_path for each in answer.devices] == ["/dev/it", f"/dev/it-{name}"]


def test_two_borrowed_resources_with_one_path_both_stay_reachable(service, kubelet, testbed):
    entries = [by_path(f"/dev/ttyUSB{n}", name=name) for n, name in enumerate("ab")]
    for number, entry in enumerate(entries):
        testbed.add(gadgets.serial_adapter(number + 1, number, entry["name"]))
        entry["groups"][0]["paths"][0]["mountPath"] = "/dev/ttyACM0"
    service.configure(devices=entries).start().wait_until_ready()
    for name in "ab":
        answer = kubelet.admit(name, resource(name)).answer
        assert [d.container_path for d in answer.devices] == [
            "/dev/ttyACM0",
            f"/dev/ttyACM0-{name}",
        ]
