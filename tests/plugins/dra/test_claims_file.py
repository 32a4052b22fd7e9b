"""The record of prepared claims: an earlier release's, a later one's, and a damaged one."""

import json
import shutil
from pathlib import Path

from chassis.state.claims import FILE_NAME
from protos.dra_pb2 import Claim
from tests.rigs.claims import cdi_ids
from tests.rigs.waiting import wait_until

FORMAT_1 = Path(__file__).with_name("claims-format-1.json")


def test_format_1_opens_and_keeps_the_names_that_the_cluster_and_the_kubelet_hold(node, service):
    service.state_dir.mkdir()
    shutil.copy(FORMAT_1, service.state_dir / FILE_NAME)
    [stored] = json.loads(FORMAT_1.read_text())["claims"]
    device = stored["devices"][0]["name"]
    node.start({"name": "zero", "match": {"path": "/dev/zero"}})
    assert node.wait_for_units("zero") == {"zero": device}
    rival = node.claim("rival", device)
    assert "default/veteran" in node.driver.prepare(rival)[rival.uid].error
    with node.api.outage():
        answer = node.prepare(Claim(namespace="default", name="veteran", uid=stored["uid"]))
    assert cdi_ids(answer) == [f"devherd.example.com/device=claim-{stored['uid']}-main-{device}"]
    node.wait_for_container(answer, "/dev/zero")


def test_a_damaged_file_is_written_anew_and_a_later_format_is_left_alone(
    node, cows, service, sticks
):
    answer = node.prepare(claim := node.claim("mine", cows[0]))
    path, rival = service.state_dir / FILE_NAME, node.claim("rival", cows[0])
    good = path.read_bytes()
    for damage in (path.unlink, lambda: path.write_bytes(good[:40])):
        damage()
        assert "default/mine" in node.driver.prepare(rival)[rival.uid].error
        assert path.read_bytes() == good
    service.wait_for_warning("is corrupt")

    node.kill_driver(leaving=lambda: path.write_text('{"format": 2}'))
    service.wait_for_status(lambda status: "format 2" in str(status.problems), "the reason")
    assert "format 2" in node.driver.prepare(rival)[rival.uid].error
    assert node.driver.unprepare(claim)[claim.uid].error
    assert json.loads(path.read_text()) == {"format": 2}
    assert node.container(answer)

    # With nothing in memory either, the kubelet's next call is all there is to go by.
    node.kill_driver(leaving=lambda: path.write_text("{"))
    service.wait_until_ready()
    assert node.prepare(claim) == answer
    node.wait_for_container(answer, sticks.folder / "cow0")
    wait_until(lambda: path.read_bytes() == good, "the record to be back")
