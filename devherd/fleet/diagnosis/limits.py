"""The extended resources in a pod's limits."""

from collections.abc import Iterator

from chassis.names import Api, class_name
from devherd.fleet.diagnosis.case import Case, Verdict, advice, overlaps
from devherd.fleet.diagnosis.demands import amount, is_extended, limits_of, title_of
from devherd.fleet.diagnosis.supply import absence, free_ids, out_of_sync, shortage


def judge_limits(case: Case, verdict: Verdict) -> None:
    for name, wanted in limits_of(case.pod).items():
        verdict.asks.append(f"{wanted} of {name}")
        if any(overlaps(name, each) for each in case.known_names):
            verdict.is_about_devherd = True
            for node in case.nodes:
                verdict.shortages[node] += _shortages(case, verdict, node, name, wanted)
        else:
            _judge_stranger(case, verdict, name)


def _judge_stranger(case: Case, verdict: Verdict, name: str) -> None:
    """Of a resource that no devherd that answered has heard of."""
    having = {node for node in case.nodes if _allocatable(case, node, name) is not None}
    if having & case.silent:
        verdict.notes.append(f"only nodes that did not answer may have {name} from devherd")
    elif any(_allocatable(case, node, name) for node in having) or _has_class(case, name):
        verdict.notes.append(f"{name} does not come from a devherd pod, and is not looked into")
    elif having:
        verdict.causes.append(f"no node has any {name} left, and no devherd there offers it")
    else:
        capacities = (node["status"].get("allocatable") or () for node in case.nodes.values())
        known = case.known_names | {each for names in capacities for each in names}
        absent = "" if case.statuses or case.silent else ", and no devherd runs there"
        where = f"{next(iter(case.nodes))} does not offer" if len(case.nodes) == 1 else ""
        hint = advice(name, set(filter(is_extended, known)))
        verdict.causes.append(f"{where or 'no node offers'} {name}{absent}{hint}")


def _shortages(case: Case, verdict: Verdict, node: str, name: str, wanted: int) -> Iterator[str]:
    resources = [each for each in case.resources_on(node) if each.name == name and each.units]
    allocatable = _allocatable(case, node, name) or 0
    if not resources:
        # With enough allocatable, another plugin serves it there, or a devherd on the host.
        if allocatable < wanted and (
            why := absence(case, verdict, node, name, lambda each: overlaps(name, each))
        ):
            yield why
        return
    api, free = resources[0].api, free_ids(resources)
    if api == Api.VOLUME:
        yield f"{name} is offered as volumes: use a PersistentVolumeClaim of {class_name(name)}"
        return
    if api == Api.DRA and case.device_classes is not None and not _has_class(case, name):
        yield (
            f"{name} is offered through DRA, and no DeviceClass has it as extendedResourceName: "
            "use a ResourceClaim, or turn on the DRAExtendedResource gate"
        )
        return
    others = {
        title_of(pod): count
        for pod in case.neighbours.get(node, ())
        if (count := limits_of(pod)[name]) and title_of(pod) != title_of(case.pod)
    }
    if api == Api.DEVICE_PLUGIN:
        # The scheduler takes what pods have asked for from the healthy, whichever they hold.
        held = sum(len(unit.users) for each in resources for unit in each.units)
        free = min(free, sum(each.healthy for each in resources) - max(held, sum(others.values())))
    yield from (troubles := out_of_sync(resources))
    if free < wanted:
        yield shortage(name, resources, wanted, free, list(others))
    elif api == Api.DEVICE_PLUGIN and allocatable < wanted and not troubles:
        yield f"{name} is free, but the Node's status has only {allocatable}; it can lag by 10 s"


def _allocatable(case: Case, node: str, name: str) -> int | None:
    count = (case.nodes[node]["status"].get("allocatable") or {}).get(name)
    return None if count is None else amount(count)


def _has_class(case: Case, name: str) -> bool:
    classes = (case.device_classes or {}).values()
    return any(each["spec"].get("extendedResourceName") == name for each in classes)
