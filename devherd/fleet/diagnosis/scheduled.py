"""A pod that has its node: what it holds, and what has gone wrong since."""

from collections.abc import Iterator

from devherd.fleet.diagnosis.case import Case, Verdict
from devherd.fleet.diagnosis.demands import claim_names, limits_of, title_of
from devherd.fleet.kubectl import Object

_START_EVENTS = ("DeviceStartRefused", "FailedPrepareDynamicResources", "FailedMapVolume")
_START_ERRORS = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")


def rejection(pod: Object) -> str | None:
    """Why the kubelet would not admit the pod, if that was for a device."""
    status, limits = pod["status"], limits_of(pod)
    reason, message = status.get("reason", ""), status.get("message", "")
    if status.get("phase") != "Failed" or not limits:
        return None
    if reason != "UnexpectedAdmissionError" and reason.removeprefix("OutOf") not in limits:
        return None
    is_owned = any(each.get("controller") for each in pod["metadata"].get("ownerReferences") or ())
    remedy = "its controller makes another" if is_owned else "delete the pod and create it again"
    return f"the kubelet rejected the pod with {reason}, which is final, so {remedy}: {message}"


def judge_holdings(case: Case, verdict: Verdict, node: str) -> bool:
    """Returns whether the pod holds anything."""
    title, namespace = title_of(case.pod), case.pod["metadata"]["namespace"]
    # 0.1.0 names a claim in place of its pod.
    names = {title, *(f"{namespace}/{name}" for _, name in claim_names(case.pod))}
    holds = False
    for resource in case.resources_on(node):
        stale = [each for each in resource.stale_holders if each.pod in names]
        verdict.causes += [f"the pod is stale: {each.message}" for each in stale]
        holds |= bool(stale)
        for unit in resource.units:
            if names.isdisjoint(unit.users) or any({*each.ids} & {*unit.ids} for each in stale):
                continue
            holds, held = True, f"the pod holds {unit.title} as {resource.name}"
            if unit.healthy:
                verdict.notes.append(f"{held}, which is Healthy")
            else:
                verdict.causes.append(f"{held}, which is Unhealthy: {unit.reason}")
    for volume in (each for status in case.statuses.get(node, ()) for each in status.volumes):
        if volume.problem and title in volume.pods:
            holds = True
            verdict.causes.append(
                f"the disk of the claim {volume.claim}, {volume.device}: {volume.problem}"
            )
    verdict.is_about_devherd |= holds
    return holds


def judge_start(case: Case, verdict: Verdict) -> None:
    pod = case.pod
    verdict.causes += _unused_claims(pod)
    statuses = [
        *(pod["status"].get("initContainerStatuses") or ()),
        *(pod["status"].get("containerStatuses") or ()),
    ]
    waiting = {c["name"]: c["state"]["waiting"] for c in statuses if "waiting" in c["state"]}
    # An Event outlasts its cause, so it counts only while a container has yet to be made.
    is_held_up = not statuses
    for name, state in waiting.items():
        reason, message = state.get("reason"), state.get("message", "")
        text = f"the container {name} is waiting with {reason}" + f": {message}" * bool(message)
        is_held_up |= reason in (*_START_ERRORS, "ContainerCreating", "PodInitializing")
        is_device = reason in _START_ERRORS and "device" in message.lower()
        (verdict.causes if is_device else verdict.notes).append(text)
    latest = {each["reason"]: each for each in sorted(case.events, key=_time) if "reason" in each}
    for reason in _START_EVENTS if is_held_up else ():
        if reason in latest:
            verdict.causes.append(f"{reason}: {latest[reason].get('message')}")


def _unused_claims(pod: Object) -> Iterator[str]:
    containers = [*(pod["spec"].get("initContainers") or ()), *pod["spec"]["containers"]]
    used = {c["name"] for each in containers for c in each.get("resources", {}).get("claims") or ()}
    for entry, _ in claim_names(pod):
        if entry["name"] not in used:
            yield f"no container has the claim {entry['name']} in its resources.claims"


def _time(event: Object) -> str:
    return str(event.get("lastTimestamp") or event.get("eventTime") or "")
