"""generic-device-plugin's rules know a device by its path alone. A claim knows more."""

import pytest

from tests.rigs import gadgets
from tests.rigs.waiting import wait_until


@pytest.mark.parametrize("serial", ["OTHER", ""])
def test_a_claim_keeps_to_its_serial_when_another_takes_the_path(node, service, testbed, serial):
    testbed.add(gadgets.serial_adapter(2, 7, serial="MINE"))
    node.start(devices=[{"name": "tty", "groups": [{"paths": [{"path": "/dev/ttyUSB*"}]}]}])
    claim = node.claim("mine", *node.wait_for_units("/dev/ttyUSB7").values())
    node.prepare(claim)
    assert list(service.cdi_dir.glob("*.json"))

    testbed.remove(testbed.syspath("1-2"))
    service.wait_for_log(message="no container can start with a claimed device")
    wait_until(lambda: not list(service.cdi_dir.glob("*.json")), "the entry to go")
    node.wait_for_units()  # Or the old slice would pass for the new one.

    testbed.add(gadgets.serial_adapter(2, 7, serial=serial))
    service.wait_for_status(lambda status: "had this ID before" in str(status.resources), "why")
    node.wait_for_units()
    assert wait_until(
        lambda: "other hardware" in node.driver.prepare(claim)[claim.uid].error, "the refusal"
    )
    assert not list(service.cdi_dir.glob("*.json"))
    node.unprepare(claim)
    node.wait_for_units("/dev/ttyUSB7")
