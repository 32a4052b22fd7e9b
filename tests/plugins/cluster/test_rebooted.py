"""Pods that the kubelet took up before we were there."""

from plugins.cluster.rebooted import NUDGE_ANNOTATION
from tests.rigs import claims
from tests.rigs.api_objects import NODE
from tests.rigs.waiting import wait_until

WAITING = {"phase": "Pending", "containerStatuses": [{"name": "main", "state": {"waiting": {}}}]}


def rejected(resource, reason="UnexpectedAdmissionError"):
    why = f"no healthy devices present; cannot allocate unhealthy devices {resource}"
    message = f"Pod was rejected: Allocate failed due to {why}, which is unexpected"
    return {"phase": "Failed", "reason": reason, "message": message}


def test_only_rejected_pods_of_our_resources_with_a_controller_are_deleted(service, sticks, core):
    core.add_pod("bare", controller=False, **rejected("example.com/cow"))
    core.add_pod("longer-name", **rejected("example.com/cow-bell"))
    core.add_pod("longer-domain", **rejected("other.example.com/cow"))
    core.add_pod("evicted", **rejected("example.com/cow", reason="Evicted"))
    core.add_pod("running")
    core.add_pod("ours", **rejected("example.com/cow"))
    service.configure(resources=[sticks.rule("cow")]).start()
    core.wait_for_event(NODE, "RejectedPodDeleted: default/ours")
    core.add_pod("later", **rejected("example.com/cow"))
    core.wait_for_event(NODE, "RejectedPodDeleted: default/later")
    assert core.removed == {"ours": "delete", "later": "delete"}


def test_pods_that_wait_for_our_driver_are_nudged_once_it_is_registered(node, api, sticks, core):
    def patched():
        return [call.name for call in core.calls if call.verb == "patch"]

    def using(claim):
        return {"resourceClaims": [{"name": "device", "resourceClaimName": claim}]}

    unit = sticks.plug("cow")
    node.watcher.refusal = "not yet"
    node.configure(sticks.rule("cow")).start()
    device = node.wait_for_units(unit)[unit]
    mine = node.claim("mine", device)
    node.claim("made", device)
    node.claim("theirs", claims.result(device, driver="other.example"))
    core.add_pod("of-another-driver", spec=using("theirs"), **WAITING)
    core.add_pod("without-claims", **WAITING)
    core.add_pod("running", spec=using("mine"))
    core.add_pod("named", spec=using("mine"), **WAITING)
    core.add_pod("extended", extendedResourceClaimStatus={"resourceClaimName": "made"}, **WAITING)
    core.wait_for_watches()
    wait_until(lambda: node.watcher.refused, "a refusal")
    assert patched() == []

    node.watcher.refusal = ""
    core.wait_for_event("extended", "PodNudged")
    assert patched() == ["named", "extended"]
    assert NUDGE_ANNOTATION in core.pods["named"]["metadata"]["annotations"]

    sticks.unplug("cow")
    node.wait_for_units()
    assert node.driver.prepare(mine)[mine.uid].error
    core.wait_for_event("named", "DeviceStartRefused: default/named may not start")
    assert patched() == ["named", "extended"]
