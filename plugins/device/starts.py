"""The check before each container start, on the answer in the kubelet's checkpoint."""

from loguru import logger

from chassis.kubelet.checkpoint import StoredAllocation, UnreadableCheckpoint, read_allocations
from chassis.settings import Settings
from chassis.state.starts import StartNote, leave_note, note_name
from chassis.text import some_of
from plugins.device.offer import Offer
from plugins.device.specs import Allocation, Specs
from plugins.hand_over import Refusal
from plugins.starts import AFRESH, StoredAnswer, nodes_given_now, refusal_of


def check_start(offer: Offer, ids: frozenset[str], specs: Specs, settings: Settings) -> None:
    resource, units = offer.resource.name, offer.units_of(ids)
    stored = [
        each for each in _allocations(settings) if (each.resource, each.ids) == (resource, ids)
    ]
    paths = {path for each in stored for path in each.host_paths}
    answer = StoredAnswer(
        f"device {some_of(sorted(ids))} of {resource}",
        host_paths=paths if stored else {node.host_path for unit in units for node in unit.nodes},
        pods={each.pod_uid for each in stored},
        through_cdi=any(unit.cdi_devices or unit.annotations for unit in units),
    )
    refusal = refusal_of(answer, units, settings)
    indexes = {unit.gpu_index for unit in units if unit.gpu_index}
    if indexes and (shifted := {i for each in stored for i in each.gpu_indexes} - indexes):
        refusal = refusal or f"index {min(shifted)} no longer leads to {answer.title}; {AFRESH}"
    for identities in {each.cdi_identities for each in stored}:
        if identities is not None and not refusal:
            refusal = specs.prepare_start(offer, Allocation(ids, identities), {*answer.pods})
    needs_new_pod = refusal.endswith(AFRESH) and not any(unit.problem for unit in units)
    nodes = () if refusal else nodes_given_now(units, answer if paths else None)
    note = StartNote(nodes, refusal, needs_new_pod)
    for pod in answer.pods:
        leave_note(settings.runtime_dir, note_name(pod, resource, ids), note)
    if refusal:
        raise Refusal(refusal)


def _allocations(settings: Settings) -> list[StoredAllocation]:
    try:
        return read_allocations(settings.plugin_directory)
    except UnreadableCheckpoint as error:
        logger.warning("cannot read the kubelet's checkpoint; checking presence only", reason=error)
        return []
