"""Which nodes a pod's nodeSelector, node affinity and tolerations rule out."""

from collections.abc import Iterator, Mapping

from devherd.fleet.kubectl import Object

_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def exclusions(pod: Object, node: Object) -> Iterator[str]:
    spec, labels = pod["spec"], node["metadata"].get("labels") or {}
    for key, value in (spec.get("nodeSelector") or {}).items():
        if labels.get(key) != value:
            yield f"the pod's nodeSelector wants {key}={value}"
    affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
    if not selects(affinity.get("requiredDuringSchedulingIgnoredDuringExecution"), node):
        yield "the pod's node affinity rules it out"
    tolerations = spec.get("tolerations") or ()
    if node["spec"].get("unschedulable") and not any(_tolerates(t, _CORDON) for t in tolerations):
        yield "the node is cordoned"
    for taint in node["spec"].get("taints") or ():
        is_binding = taint["effect"] != "PreferNoSchedule" and taint["key"] != _CORDON["key"]
        if is_binding and not any(_tolerates(each, taint) for each in tolerations):
            value = f"={taint['value']}" if taint.get("value") else ""
            yield f"the pod does not tolerate the taint {taint['key']}{value}:{taint['effect']}"


def selects(selector: Object | None, node: Object) -> bool:
    """A NodeSelector, as affinities, allocations and volumes have it. None selects any node."""
    if not selector:
        return True
    subjects = {
        "matchExpressions": node["metadata"].get("labels") or {},
        "matchFields": {"metadata.name": node["metadata"]["name"]},
    }
    terms = (
        [_holds(each, values) for key, values in subjects.items() for each in term.get(key) or ()]
        for term in selector.get("nodeSelectorTerms") or ()
    )
    return any(results and all(results) for results in terms)  # An empty term selects nothing.


def has_labels(selector: Object | None, labels: Mapping[str, str]) -> bool:
    """A LabelSelector."""
    selector = selector or {}
    is_equal = (selector.get("matchLabels") or {}).items() <= labels.items()
    return is_equal and all(_holds(each, labels) for each in selector.get("matchExpressions") or ())


def _holds(requirement: Object, labels: Mapping[str, str]) -> bool:
    value, wanted = labels.get(requirement["key"]), requirement.get("values") or []
    match requirement["operator"]:
        case "In":
            return value in wanted
        case "NotIn":
            return value not in wanted
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case operator:
            return _compares(value, operator, wanted[0] if wanted else None)


def _compares(value: str | None, operator: str, bound: str | None) -> bool:
    try:
        difference = int(value or "") - int(bound or "")
    except ValueError:
        return False
    return difference > 0 if operator == "Gt" else difference < 0


def _tolerates(toleration: Object, taint: Mapping[str, str]) -> bool:
    if any(toleration.get(key) not in (None, "", taint[key]) for key in ("key", "effect")):
        return False
    match toleration.get("operator") or "Equal":
        case "Exists":
            return True
        case "Equal":
            return bool(toleration.get("value", "") == taint.get("value", ""))
        case operator:
            return _compares(taint.get("value"), operator, toleration.get("value"))
