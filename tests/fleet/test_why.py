"""The verdict on a pod. tests/image/test_kubectl_plugin.py has the real scheduler agree."""

import msgspec
import pytest

from devherd.fleet.answers import Status
from devherd.fleet.diagnosis.case import Case
from devherd.fleet.diagnosis.demands import amount, limits_of
from devherd.fleet.diagnosis.placement import exclusions
from devherd.fleet.diagnosis.verdict import judge, open_nodes
from tests.rigs.fleet_objects import container, node, offered, pod, status, unit, waiting

FREE = status(offered("zigbee", unit("a")))
HELD = status(offered("zigbee", unit("a", "default/app")))
ASKING = pod(limits={"zigbee": 1})


def case_of(subject, statuses, **more):
    nodes = {name: node(name, each) for name, each in statuses.items()}
    read = {name: [msgspec.convert(each, Status)] for name, each in statuses.items() if each}
    return Case(subject, nodes, read, **more)


def verdict_on(subject, only_status, **more):
    return judge(case_of(subject, {"one": only_status}, **more))


def said(verdict):
    return "\n".join([*verdict.causes, *verdict.shortages["one"]])


ELSEWHERE = {"rule": "resources 'zigbee'", "resource": "example.com/zigbee", "reason": "no rack=7"}


@pytest.mark.parametrize(
    ("on_node", "expected"),
    [
        (
            status(offered("zigbee", unit("a", "home/hub"))),
            "0 of 1 free, 1 wanted; held by home/hub",
        ),
        (status(offered("zigbee", unit("a", reason="gone"))), "stick a is Unhealthy: gone"),
        # The scheduler counts a pod whose device has gone against the one that is left.
        (status(offered("zigbee", unit("a", "home/hub", reason="gone"), unit("b"))), "0 of 2 free"),
        (status(offered("zigbee", unit("a"), reason="Register failed")), "sync: Register failed"),
        (status(offered("zigbee", unit("a"), api="volume")), "Claim of zigbee.example.com"),
        (status(offered("zigbee", unit("a"), api="dra")), "DRAExtendedResource"),
        (status(idle=["zigbee"]), "no device matches resources 'zigbee'"),
        (status(idle=["zig{label}"]), "no device matches resources 'zig{label}'"),
        (status(rules_for_other_nodes=[ELSEWHERE]), "is not in force here: no rack=7"),
        (status(idle=["zigbee"], rules_for_other_nodes=[ELSEWHERE]), "no device matches"),
        (status(offered("zigbee"), rules_for_other_nodes=[ELSEWHERE]), "no device matches"),
        (status(offered("zigbe", unit("a"))), "did you mean example.com/zigbe?"),
        (None, "and no devherd runs there"),
    ],
)
def test_a_limit_that_cannot_be_met(on_node, expected):
    verdict = verdict_on(ASKING, on_node, device_classes={})
    assert verdict.is_wanting
    assert expected in said(verdict)


def test_one_node_with_a_free_device_is_enough():
    case = case_of(ASKING, {"bare": None, "other": status(), "held": HELD, "free": FREE})
    verdict = judge(case)
    assert (verdict.is_wanting, open_nodes(case, verdict)) == (False, ["free"])
    assert verdict.shortages["bare"] == ["no devherd runs on the node"]
    assert verdict.shortages["other"] == ["example.com/zigbee is not in devherd's config here"]


def test_nothing_is_held_against_a_node_that_did_not_answer():
    assert not judge(case_of(ASKING, {"held": HELD, "mute": None}, silent={"mute"})).is_wanting
    alone = Case(ASKING, {"mute": node("mute", FREE)}, {}, silent={"mute"})
    assert not judge(alone).is_wanting


def test_another_plugins_resource_is_left_to_it():
    case = case_of(ASKING, {"one": status()})
    case.nodes["one"] = node("one", FREE)
    verdict = judge(case)
    assert not verdict.is_wanting
    assert "does not come from a devherd pod" in verdict.notes[0]


def test_a_node_with_the_device_can_be_ruled_out():
    verdict = verdict_on(pod(limits={"zigbee": 1}, nodeSelector={"rack": "7"}), FREE)
    assert (verdict.is_wanting, said(verdict)) == (True, "")
    assert verdict.exclusions["one"] == ["the pod's nodeSelector wants rack=7"]


def affinity(*terms):
    required = {"nodeSelectorTerms": [{"matchExpressions": list(each)} for each in terms]}
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    }


def rack(operator, *values):
    return {"key": "rack", "operator": operator, "values": list(values)}


TAINTED = {"taints": [{"key": "edge", "value": "yes", "effect": "NoSchedule"}]}


@pytest.mark.parametrize(
    ("of_pod", "of_node", "is_ruled_out"),
    [
        (affinity([rack("In", "8")], [rack("Gt", "6")]), {}, False),
        (affinity([rack("Exists"), rack("NotIn", "7")]), {}, True),
        (affinity([rack("Lt", "7")], [rack("DoesNotExist")], []), {}, True),
        ({}, TAINTED, True),
        ({"tolerations": [{"key": "edge", "value": "yes"}]}, TAINTED, False),
        ({"tolerations": [{"key": "edge", "value": "no"}]}, TAINTED, True),
        ({"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]}, TAINTED, True),
        ({}, {"taints": [{"key": "edge", "effect": "PreferNoSchedule"}]}, False),
        ({}, {"unschedulable": True}, True),
        ({"tolerations": [{"operator": "Exists"}]}, {"unschedulable": True, **TAINTED}, False),
    ],
)
def test_affinity_and_taints(of_pod, of_node, is_ruled_out):
    found = exclusions(pod(**of_pod), node("one", labels={"rack": "7"}, **of_node))
    assert any(found) == is_ruled_out


def test_limits_add_up_as_the_scheduler_has_it():
    sidecar = container("sidecar", a=1) | {"restartPolicy": "Always"}
    first = [sidecar, container("init", a=1, b=5)]
    both = pod(initContainers=first, containers=[container(a=1, b=1), container("x", a=1, c="1k")])
    assert limits_of(both) == {"example.com/a": 3, "example.com/b": 5, "example.com/c": 1000}
    assert [amount(each) for each in ("1.5Gi", "2e3", "3000m")] == [3 * 2**29, 2000, 3]


def scheduled(**fields):
    return pod(**{"limits": {"zigbee": 1}, "nodeName": "one", **fields})


STALE = {"pod": "default/app", "ids": ["a-0"], "condition": "moved", "message": "back as 188:1"}
REJECTED = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": "Allocate failed"}
REFUSED = {"reason": "DeviceStartRefused", "message": "it leads to other hardware"}


@pytest.mark.parametrize(
    ("subject", "on_node", "expected"),
    [
        (scheduled(status=REJECTED), FREE, "which is final, so delete the pod"),
        (scheduled(status=waiting("main", "CreateContainerConfigError")), HELD, "other hardware"),
        (scheduled(), status(offered("zigbee", stale_holders=[STALE])), "stale: back as 188:1"),
        (scheduled(), status(offered("zigbee", unit("a", "default/app", reason="hot"))), "y: hot"),
        (scheduled(limits={}), FREE, "the pod asks for no device"),
        (scheduled(resourceClaims=[{"name": "disk"}]), HELD, "no container has the claim disk"),
    ],
)
def test_a_scheduled_pod_without_its_device(subject, on_node, expected):
    verdict = verdict_on(subject, on_node, events=[REFUSED])
    assert verdict.is_wanting
    assert expected in said(verdict)


def test_a_pod_that_has_its_device_is_not_blamed_for_holding_it_or_for_an_old_event():
    verdict = verdict_on(scheduled(), HELD, events=[REFUSED])
    assert not verdict.is_wanting
    assert verdict.notes == ["the pod holds stick a as example.com/zigbee, which is Healthy"]


CLAIMING = pod(resourceClaims=[{"name": "disk", "resourceClaimName": "mine"}])
SELECTOR = {"cel": {"expression": 'device.attributes["d"].family == "example.com/disk-*"'}}
CLASSES = {"disks": {"spec": {"selectors": [SELECTOR]}}, "gpus": {"spec": {}}}
DISKS = status(offered("disk-a", unit("a"), api="dra"), offered("disk-b", unit("b"), api="dra"))


def claim(name, *requests, **allocated):
    numbered = [{"name": f"r{n}", **each} for n, each in enumerate(requests)]
    metadata = {"name": name, "namespace": "default"}
    made = {"metadata": metadata, "spec": {"devices": {"requests": numbered}}, "status": allocated}
    return {f"default/{name}": made}


def exactly(name="disks", count=1):
    return {"exactly": {"deviceClassName": name, "count": count}}


def first_of(*counts):
    each = ({"name": f"n{n}", "deviceClassName": "disks", "count": n} for n in counts)
    return {"firstAvailable": list(each)}


TAKEN = {"devices": {"results": [{"request": "r0", "pool": "one"}]}}
ON_TWO = {
    "nodeSelectorTerms": [
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["two"]}]}
    ]
}


@pytest.mark.parametrize(
    ("claims", "expected"),
    [
        (claim("mine", exactly(count=2)), ""),
        (claim("mine", first_of(3, 2)), ""),
        (claim("mine", exactly("gpus")), ""),
        ({}, "there is no ResourceClaim mine in the pod's namespace"),
        (claim("mine", exactly("disk")), "there is no DeviceClass disk; did you mean disks?"),
        (claim("mine", exactly(count=2), exactly()), "disks: 2 of 2 free, 3 wanted"),
        (claim("mine", {"deviceClassName": "disks", "count": 3}), "disks: 2 of 2 free, 3 wanted"),
        (
            claim("mine", exactly(count=2)) | claim("idle", exactly(), allocation=TAKEN),
            "disks: 1 of 2 free, 2 wanted; held by the claim default/idle",
        ),
        (
            claim("mine", exactly(), allocation={"nodeSelector": ON_TWO}),
            "the claim mine has its devices on another node",
        ),
    ],
)
def test_claims(claims, expected):
    verdict = verdict_on(CLAIMING, DISKS, claims=claims, device_classes=CLASSES)
    assert (said(verdict), verdict.is_wanting) == (expected, bool(expected))


def verdict_on_volume(of_claims, of_volume=None, phase="Available", problem=None, events=None):
    """With `events`, no devherd pod runs."""
    usual = {
        "storageClassName": "db.example.com",
        "volumeMode": "Block",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    claims = {
        f"c{n}": {"metadata": {"name": f"c{n}", "namespace": "default"}, "spec": usual | each}
        for n, each in enumerate(of_claims)
    }
    labels, notes = {"app.kubernetes.io/managed-by": "devherd"}, {"devherd/device": "db_1"}
    volume = {
        "metadata": {"name": "pv", "labels": labels, "annotations": notes},
        "spec": {**usual, "capacity": {"storage": "2Gi"}, **(of_volume or {})},
        "status": {"phase": phase},
    }
    report = {"name": "pv", "resource": "", "device": "db_1", "phase": phase, "problem": problem}
    return verdict_on(
        pod(volumes=[{"persistentVolumeClaim": {"claimName": name}} for name in claims]),
        status(offered("db", unit("a"), api="volume"), volumes=[report])
        if events is None
        else None,
        events=[{"reason": each} for each in events or ()],
        volume_claims=claims,
        volumes={"pv": volume},
        storage_classes={"db.example.com": {}},
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([[{"volumeMode": "Filesystem"}]], "needs volumeMode: Block"),
        ([[{"storageClassName": "db.exmaple.com"}]], "did you mean db.example.com?"),
        ([[{"resources": {"requests": {"storage": "3Gi"}}}]], "db_1 has 2048Mi, less than 3Gi"),
        ([[{"selector": {"matchLabels": {"devherd/label": "x"}}}]], "db_1 lacks the labels"),
        ([[{}, {}]], "the pod's other claims need them"),
        ([[{}], {"claimRef": {"namespace": "s", "name": "x"}}, "Bound"], "db_1 is bound to s/x"),
        ([[{}], {}, "Released"], "delete the volume pv"),
        ([[{"volumeName": "lost"}]], "which does not exist"),
        ([[{"volumeName": "pv"}], {"nodeAffinity": {"required": ON_TWO}}], "on another node"),
        ([[{"volumeName": "pv"}], {}, "Bound", "it is gone"], "c0, db_1: it is gone"),
        ([[{"volumeName": "pv"}], {}, "Bound", None, ["FailedMapVolume"]], "c0 needs devherd on"),
    ],
)
def test_a_volume_claim_that_cannot_be_met(arguments, expected):
    verdict = verdict_on_volume(*arguments)
    assert verdict.is_wanting
    assert expected in said(verdict)


@pytest.mark.parametrize(
    "arguments",
    [[[{}]], [[{"volumeName": "pv"}], {}, "Bound", None, []]],
    ids=["unbound", "devherd may run on the host"],
)
def test_a_volume_claim_that_fits(arguments):
    verdict = verdict_on_volume(*arguments)
    assert (verdict.is_about_devherd, verdict.is_wanting) == (True, False)
