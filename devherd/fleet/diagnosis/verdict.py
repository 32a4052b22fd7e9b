"""The verdict on a pod, from its phase and each of the things that it asks for."""

from devherd.fleet.diagnosis.case import Case, Verdict
from devherd.fleet.diagnosis.claims import judge_claims
from devherd.fleet.diagnosis.limits import judge_limits
from devherd.fleet.diagnosis.placement import exclusions
from devherd.fleet.diagnosis.scheduled import judge_holdings, judge_start, rejection
from devherd.fleet.diagnosis.volumes import judge_volumes


def judge(case: Case) -> Verdict:
    """For a pod that is scheduled, `case` has only its node."""
    verdict = Verdict()
    for judge_demand in (judge_limits, judge_claims, judge_volumes):
        judge_demand(case, verdict)
    if node := case.pod["spec"].get("nodeName"):
        verdict = _of_scheduled(case, verdict, node)
    else:
        _judge_unscheduled(case, verdict)
    verdict.causes = list(dict.fromkeys(verdict.causes))
    verdict.notes = list(dict.fromkeys(verdict.notes))
    return verdict


def open_nodes(case: Case, verdict: Verdict) -> list[str]:
    """Those against which nothing is known. One that did not answer may be among them."""
    return [each for each in case.nodes if not verdict.shortages[each] + verdict.exclusions[each]]


def _judge_unscheduled(case: Case, verdict: Verdict) -> None:
    pod = case.pod
    if verdict.is_about_devherd:
        for name, node in case.nodes.items():
            verdict.exclusions[name] += exclusions(pod, node)
    if gates := [each["name"] for each in pod["spec"].get("schedulingGates") or ()]:
        verdict.notes.append(f"the pod waits for its scheduling gates: {', '.join(gates)}")
    for condition in pod["status"].get("conditions") or ():
        if condition["type"] == "PodScheduled" and condition.get("message"):
            verdict.notes.append(f"the scheduler says: {condition['message']}")
    is_shut_out = verdict.is_about_devherd and not open_nodes(case, verdict)
    verdict.is_wanting = bool(verdict.causes) or is_shut_out


def _of_scheduled(case: Case, as_new: Verdict, node: str) -> Verdict:
    """`as_new` says what a new pod would find, which matters only if this one has nothing."""
    verdict = Verdict(asks=as_new.asks, is_about_devherd=as_new.is_about_devherd)
    phase, lacks = case.pod["status"].get("phase"), as_new.causes + as_new.shortages[node]
    if rejected := rejection(case.pod):
        verdict.causes.append(rejected)
        verdict.notes += [f"now, on {node}: {each}" for each in lacks]
        if not lacks and as_new.is_about_devherd and node not in case.silent:
            verdict.notes.append(f"{node} has the devices now")
    elif phase in ("Succeeded", "Failed"):
        verdict.notes.append("the pod has ended, and holds no device")
    elif not verdict.asks:
        verdict.causes.append(
            "the pod asks for no device: name a resource in a container's resources.limits, "
            "or give it a claim"
        )
    else:
        judge_start(case, verdict)
        if not judge_holdings(case, verdict, node):
            # A pod that runs has been given what it asked for, by whatever offers that.
            (verdict.causes if phase == "Pending" else verdict.notes).extend(lacks)
            verdict.notes += as_new.notes
        if node not in case.statuses and node not in case.silent:
            verdict.notes.append(f"no devherd runs on {node}")
    verdict.is_wanting = bool(verdict.causes)
    return verdict
