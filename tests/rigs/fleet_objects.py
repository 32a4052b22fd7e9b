"""Nodes, pods and `devherd status --json`, made up for a fleet that is not there."""


def unit(name, *pods, shares=1, reason=None, **fields):
    return {
        "name": name,
        "ids": [f"{name}-{n}" for n in range(shares)],
        "healthy": not reason,
        "reason": reason,
        "holders": list(pods),
        "pods": list(pods),
        "device": f"stick {name}",
        **fields,
    }


def offered(name, *units, api="device-plugin", reason=None, **fields):
    return {
        "name": f"example.com/{name}",
        "api": api,
        "healthy": sum(len(each["ids"]) for each in units if each["healthy"]),
        "total": sum(len(each["ids"]) for each in units),
        "in_sync": not reason,
        "reason": reason,
        "units": list(units),
        **fields,
    }


def status(*resources, idle=(), **fields):
    problems = [f"{each['name']}: {each['reason']}" for each in resources if each["reason"]]
    rules = [{"rule": f"resources '{name}'", "resource": f"example.com/{name}"} for name in idle]
    return {
        "ready": not problems,
        "problems": problems,
        "resources": list(resources),
        "rules_matching_nothing": rules,
        **fields,
    }


def node(name, devherd_status=None, *, labels=None, is_silent=False, **spec):
    resources = devherd_status["resources"] if devherd_status else ()
    counts = {r["name"]: str(r["healthy"]) for r in resources if r["api"] == "device-plugin"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
        "spec": spec,
        "status": {
            "conditions": [{"type": "Ready", "status": "Unknown" if is_silent else "True"}],
            "capacity": {"cpu": "2", **counts},
            "allocatable": {"cpu": "2", **counts},
        },
    }


def container(name="main", **limits):
    named = {f"example.com/{key}": str(count) for key, count in limits.items()}
    return {"name": name, "resources": {"limits": {"cpu": "100m", **named}}}


def pod(name="app", *, namespace="default", limits=None, status=None, **spec):
    """It runs if it has a node, unless `status` says otherwise."""
    containers = spec.pop("containers", [container(**limits or {})])
    running = [{"name": c["name"], "ready": True, "state": {"running": {}}} for c in containers]
    usual = {"phase": "Running", "containerStatuses": running}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "uid": f"uid-{name}"},
        "spec": {"containers": containers, **spec},
        "status": status or (usual if "nodeName" in spec else {"phase": "Pending"}),
    }


def waiting(name, reason, message=""):
    state = {"waiting": {"reason": reason, "message": message}}
    return {"phase": "Pending", "containerStatuses": [{"name": name, "state": state}]}


def devherd_pod(on, *, release="devherd", namespace="kube-system", owner="DaemonSet", **fields):
    containers = [container("devherd")]
    made = pod(f"{release}-{on}", namespace=namespace, nodeName=on, containers=containers, **fields)
    made["metadata"]["ownerReferences"] = [{"kind": owner, "name": release, "controller": True}]
    made["metadata"]["labels"] = {
        "app.kubernetes.io/name": "devherd",
        "app.kubernetes.io/instance": release,
        "app.kubernetes.io/version": "0.1.0",
    }
    return made
