"""The file that node-feature-discovery makes labels of."""

import re
from datetime import UTC, datetime

from tests.rigs import gadgets
from tests.rigs.waiting import wait_until

RULES = [{"name": "zigbee", "match": {"subsystem": "tty"}, "shares": 3}]


def test_the_labels_follow_a_plug_and_an_unplug(service, kubelet, testbed, folder):
    file = folder / "features.d" / "devherd"

    def wait_for_labels(*labels):
        wait_until(lambda: file.read_text().splitlines()[1:] == [*labels], file.read_text)

    testbed.add(gadgets.serial_adapter(1, 0, "A1"))
    service.configure(resources=RULES).start("--features-file", file)
    service.wait_for_warning(f"cannot write the node's features: {file}: No such file")
    file.parent.mkdir()
    testbed.add(gadgets.serial_adapter(2, 1, "B/=2"))
    wait_until(file.exists, "the file")
    wait_until(lambda: "units=2" in file.read_text(), file.read_text)
    expiry, *labels = file.read_text().splitlines()
    assert datetime.fromisoformat(expiry.removeprefix("# +expiry-time=")) > datetime.now(UTC)
    assert all(re.fullmatch(r"example\.com/\w[\w.-]{,61}\w=\w+", each) for each in labels)
    assert len(labels) == 4

    testbed.remove(testbed.syspath("1-2"))
    zigbee = "example.com/zigbee"
    wait_for_labels(f"{zigbee}.present=true", f"{zigbee}.units=1", f"{zigbee}.serial-A1=true")
    testbed.remove(testbed.syspath("1-1"))
    wait_for_labels()
    assert [each.name for each in file.parent.iterdir()] == ["devherd"]
