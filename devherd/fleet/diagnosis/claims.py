"""A pod's DRA claims."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from chassis.names import Api, class_name
from devherd.fleet.diagnosis.case import Case, Verdict, advice, overlaps
from devherd.fleet.diagnosis.demands import Request, claim_names, requests_of, title_of
from devherd.fleet.diagnosis.placement import selects
from devherd.fleet.diagnosis.supply import absence, free_ids, out_of_sync, shortage
from devherd.fleet.kubectl import Object

# As the chart and `devherd device-classes` write it.
_SELECTED = re.compile(r'\.(?:family|resource)\s*==\s*"([^"]+)"')


def judge_claims(case: Case, verdict: Verdict) -> None:
    requests: list[list[Request]] = []
    for entry, name in claim_names(case.pod):
        verdict.asks.append(f"the ResourceClaim {name or entry['name']}")
        claim = (case.claims or {}).get(f"{case.pod['metadata']['namespace']}/{name}")
        if name is None:
            template = entry.get("resourceClaimTemplateName")
            verdict.causes.append(
                f"no claim has been made from the ResourceClaimTemplate {template}; "
                "check that it exists in the pod's namespace"
            )
        elif claim is None and case.claims is not None:
            verdict.causes.append(f"there is no ResourceClaim {name} in the pod's namespace")
        elif claim and (allocation := claim.get("status", {}).get("allocation")):
            _judge_allocated(case, verdict, claim, allocation)
        elif claim and case.device_classes is not None:
            requests += [each for each in requests_of(claim) if _is_ours(case, verdict, each)]
    for node in case.nodes if requests else ():
        verdict.shortages[node] += _shortages(case, verdict, node, requests)


def _judge_allocated(case: Case, verdict: Verdict, claim: Object, allocation: Object) -> None:
    classes = {each.device_class for request in requests_of(claim) for each in request}
    verdict.is_about_devherd |= any(_is_known(case, each) for each in classes)
    for name, node in case.nodes.items():
        if not selects(allocation.get("nodeSelector"), node):
            verdict.shortages[name].append(
                f"the claim {claim['metadata']['name']} has its devices on another node"
            )


def _is_ours(case: Case, verdict: Verdict, alternatives: list[Request]) -> bool:
    classes, is_ours = case.device_classes or {}, True
    for request in alternatives:
        name = request.device_class
        if name not in classes:
            is_offered = any(class_name(each) == name for each in case.known_names)
            remedy = "; set the chart's dra.enabled, or apply `devherd device-classes`"
            hint = remedy if is_offered else advice(name, set(classes))
            verdict.causes.append(f"there is no DeviceClass {name}{hint}")
            is_ours = False
        elif not (_is_known(case, name) or _selected(classes[name])):
            verdict.notes.append(f"the DeviceClass {name} is not devherd's, and is not looked into")
            is_ours = False
        else:
            verdict.notes += [
                f"a free device must also pass the claim's selector, which is not tried here: "
                f"{selector}; `kubectl devherd explain` shows each device's attributes"
                for selector in request.selectors
            ]
    verdict.is_about_devherd |= is_ours
    return is_ours


def _selected(device_class: Object) -> list[str]:
    selectors = device_class.get("spec", {}).get("selectors") or ()
    return [name for each in selectors for name in _SELECTED.findall(each["cel"]["expression"])]


def _members(case: Case, device_class: str) -> Callable[[str], bool]:
    selected = _selected((case.device_classes or {}).get(device_class, {}))
    return lambda name: class_name(name) == device_class or any(overlaps(name, s) for s in selected)


def _is_known(case: Case, device_class: str) -> bool:
    return any(map(_members(case, device_class), case.known_names))


def _shortages(case: Case, verdict: Verdict, node: str, requests: list[list[Request]]) -> list[str]:
    taken, found = Counter[str](), []
    for alternatives in requests:
        reasons = []
        for request in alternatives:
            wanted = taken[request.device_class] + request.count
            if not (why := list(_lacks(case, verdict, node, request.device_class, wanted))):
                taken[request.device_class] = wanted
                break
            reasons += why
        else:
            found += reasons
    return found


def _lacks(
    case: Case, verdict: Verdict, node: str, device_class: str, wanted: int
) -> Iterator[str]:
    is_member = _members(case, device_class)
    members = [each for each in case.resources_on(node) if is_member(each.name) and each.units]
    resources = [each for each in members if each.api == Api.DRA]
    if members and not resources:
        yield f"{members[0].name} has `api: {members[0].api}` here, so no claim can get it"
    elif not resources:
        yield from filter(None, [absence(case, verdict, node, device_class, is_member)])
    else:
        # A claim has its devices from the moment it is allocated, before the node hears of it.
        allocated = list(_allocations(case, node, device_class))
        free = min(free_ids(resources), sum(each.total for each in resources) - len(allocated))
        yield from out_of_sync(resources)
        if free < wanted:
            yield shortage(device_class, resources, wanted, free, allocated)


def _allocations(case: Case, node: str, device_class: str) -> Iterator[str]:
    """For each of the class's devices that is allocated on the node, who has it."""
    for claim in (case.claims or {}).values():
        status = claim.get("status", {})
        results = status.get("allocation", {}).get("devices", {}).get("results") or ()
        for result in results:
            if result["pool"] != node or result.get("adminAccess"):
                continue
            classes = {r.name: r.device_class for each in requests_of(claim) for r in each}
            if classes.get(result["request"]) == device_class:
                namespace = claim["metadata"]["namespace"]
                pods = (f"{namespace}/{each['name']}" for each in status.get("reservedFor") or ())
                yield next(pods, f"the claim {title_of(claim)}")
