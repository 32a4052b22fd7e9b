"""A pod's PersistentVolumeClaims, as far as they are for devherd's volumes."""

from collections.abc import Iterator

from chassis.names import Api, class_name
from chassis.text import some_of
from devherd.fleet.diagnosis.case import Case, Verdict, advice
from devherd.fleet.diagnosis.demands import amount, title_of, volume_claim_names
from devherd.fleet.diagnosis.placement import has_labels, selects
from devherd.fleet.diagnosis.supply import absence, out_of_sync
from devherd.fleet.kubectl import Object


def judge_volumes(case: Case, verdict: Verdict) -> None:
    verdict.asks += [f"the PersistentVolumeClaim {name}" for name in volume_claim_names(case.pod)]
    if case.volume_claims is None or case.volumes is None:
        return
    unbound = []
    for name in volume_claim_names(case.pod):
        if (claim := case.volume_claims.get(name)) is None:
            verdict.causes.append(
                f"there is no PersistentVolumeClaim {name} in the pod's namespace"
            )
        elif volume := claim["spec"].get("volumeName"):
            _judge_bound(case, verdict, claim, case.volumes.get(volume))
        elif _can_be_ours(case, verdict, claim):
            unbound.append(claim)
    # The largest claim chooses first, and takes the smallest volume that fits.
    unbound.sort(key=_wanted_size, reverse=True)
    for node in case.nodes if unbound else ():
        here = [each for each in case.volumes.values() if _is_on(each, case.nodes[node])]
        here.sort(key=_size)
        for claim in unbound:
            verdict.shortages[node] += _shortages(case, verdict, node, claim, here)


def _judge_bound(case: Case, verdict: Verdict, claim: Object, volume: Object | None) -> None:
    name, wanted = claim["metadata"]["name"], claim["spec"]["volumeName"]
    if volume is None:
        verdict.causes.append(f"the claim {name} names the volume {wanted}, which does not exist")
    elif _is_ours(volume):
        verdict.is_about_devherd = True
        if claim.get("status", {}).get("phase") != "Bound" and (misfit := _misfit(claim, volume)):
            verdict.causes.append(f"the claim {name} names the volume {wanted}, which {misfit}")
        # We find only pods, and devherd may run on the host.
        is_unmapped = any(each.get("reason") == "FailedMapVolume" for each in case.events)
        for node, found in case.nodes.items():
            reports = (v for status in case.statuses.get(node, ()) for v in status.volumes)
            if not _is_on(volume, found):
                verdict.shortages[node].append(f"the claim {name} has a disk on another node")
            elif is_unmapped and node not in case.statuses and node not in case.silent:
                lack = f"the claim {name} needs devherd on the node, which has no devherd pod"
                verdict.shortages[node].append(lack)
            verdict.shortages[node] += [
                f"the disk of the claim {name}, {each.device}: {each.problem}"
                for each in reports
                if each.name == wanted and each.problem
            ]


def _can_be_ours(case: Case, verdict: Verdict, claim: Object) -> bool:
    name, spec = claim["metadata"]["name"], claim["spec"]
    wanted, classes = spec.get("storageClassName") or "", case.storage_classes
    labels = (classes or {}).get(wanted, {}).get("metadata", {}).get("labels") or {}
    is_ours = (
        labels.get("app.kubernetes.io/name") == "devherd"
        or any(class_name(each) == wanted for each in case.known_names)
        or any(_is_ours(v) and _class(v) == wanted for v in (case.volumes or {}).values())
    )
    if not is_ours:
        if wanted and classes is not None and wanted not in classes:
            verdict.causes.append(f"there is no StorageClass {wanted}{advice(wanted, {*classes})}")
        else:
            verdict.notes.append(f"the claim {name} is not bound, and its class is not devherd's")
        return False
    verdict.is_about_devherd = True
    faults = ["volumeMode: Block"] * (spec.get("volumeMode") != "Block")
    faults += ["accessModes: [ReadWriteOnce]"] * (spec.get("accessModes") != ["ReadWriteOnce"])
    if faults:
        verdict.causes.append(f"the claim {name} needs {' and '.join(faults)} to get a disk")
    return not faults


def _shortages(
    case: Case, verdict: Verdict, node: str, claim: Object, here: list[Object]
) -> Iterator[str]:
    """Takes the volume that the claim would get out of `here`."""
    wanted = claim["spec"]["storageClassName"]
    volumes = [each for each in here if _class(each) == wanted]
    if fitting := [each for each in volumes if not _misfit(claim, each)]:
        here.remove(fitting[0])
        return
    given = {_note(each, "resource") for each in volumes}

    def is_member(name: str) -> bool:
        return name in given or class_name(_family(name)) == wanted

    resources = [each for each in case.resources_on(node) if is_member(each.name) and each.units]
    details = [
        f"{_note(each, 'device') or each['metadata']['name']} {_misfit(claim, each)}"
        for each in volumes
    ]
    for resource in resources:
        if resource.api != Api.VOLUME:
            details.append(f"{resource.name} has `api: {resource.api}` here")
        details += [f"{u.title} is Unhealthy: {u.reason}" for u in resource.units if not u.healthy]
    yield from out_of_sync(resources)
    if volumes or resources:
        why = some_of(details) or "the pod's other claims need them"
        yield f"{wanted}: no volume for the claim {claim['metadata']['name']}: {why}"
    elif absent := absence(case, verdict, node, wanted, is_member):
        yield absent


def _misfit(claim: Object, volume: Object) -> str | None:
    phase, owner = volume.get("status", {}).get("phase"), volume["spec"].get("claimRef")
    if phase == "Released":
        return f"is Released: delete the volume {volume['metadata']['name']} to use it again"
    if owner and title_of({"metadata": owner}) != title_of(claim):
        return f"is bound to {title_of({'metadata': owner})}"
    if _size(volume) < _wanted_size(claim):
        wanted = claim["spec"]["resources"]["requests"]["storage"]
        return f"has {_size(volume) // 2**20}Mi, less than {wanted}"
    if not has_labels(claim["spec"].get("selector"), volume["metadata"].get("labels") or {}):
        return "lacks the labels that the claim selects"
    return None


def _family(resource: str) -> str:
    """A rule that has no device shows its placeholders, where its class has `any`."""
    start, *rest = resource.split("{")
    return start + "".join(f"*{each.partition('}')[2]}" for each in rest)


def _is_ours(volume: Object) -> bool:
    labels = volume["metadata"].get("labels") or {}
    return labels.get("app.kubernetes.io/managed-by") == "devherd"


def _is_on(volume: Object, node: Object) -> bool:
    return selects((volume["spec"].get("nodeAffinity") or {}).get("required"), node)


def _note(volume: Object, key: str) -> str:
    return str((volume["metadata"].get("annotations") or {}).get(f"devherd/{key}", ""))


def _class(volume: Object) -> str:
    return str(volume["spec"].get("storageClassName", ""))


def _size(volume: Object) -> int:
    return amount(volume["spec"]["capacity"]["storage"])


def _wanted_size(claim: Object) -> int:
    return amount(claim["spec"]["resources"]["requests"]["storage"])
