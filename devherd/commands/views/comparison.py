"""What we would offer beside what the kubelet has now, before a swap."""

import asyncio
import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from chassis.errors import UserError
from chassis.kubelet.checkpoint import UnreadableCheckpoint, read_answers
from chassis.names import Api
from chassis.settings import Settings
from chassis.text import counted, some_of
from discovery.catalog.memory import Listing
from discovery.holders.kubelet import ask_kubelet
from discovery.output.bus import resource_message
from plugins.device.offer import Offer
from plugins.hand_over import Refusal
from protos.deviceplugin_pb2 import ContainerAllocateResponse

_REMEDY = "To hand it over all the same, set allowHostUse: true, or pass --allow-host-use"


@dataclass(frozen=True)
class Comparison:
    resource: str
    ours: int  # healthy IDs
    kubelets: int
    differences: list[str]


def compare_with_kubelet(listings: Mapping[str, Listing], settings: Settings) -> list[Comparison]:
    view = asyncio.run(ask_kubelet(settings.pod_resources_socket, settings.plugin_directory))
    if view.healthy is None:
        raise UserError(
            f"cannot ask the kubelet ({view.why_not_pod_resources}), and there is no checkpoint "
            f"to read in {settings.plugin_directory}"
        )
    holders = view.holders.pods if view.holders else {}
    # A resource under another domain is another plugin's, unless only our domain is wrong.
    domains, names = ({name.split("/")[part] for name in listings} for part in (0, 1))
    theirs = {
        resource
        for resource in {*holders, *(name for name, ids in view.healthy.items() if ids)}
        for domain, _, name in [resource.partition("/")]
        if domain in domains or (name in names and not listings.keys() & view.healthy.keys())
    }
    comparisons = []
    for resource in sorted({*listings, *theirs}):
        listing = listings.get(resource)
        units = listing.units if listing and listing.rule.policy.api is Api.DEVICE_PLUGIN else ()
        ours = {device_id for unit in units if not unit.problem for device_id in unit.ids}
        believed = set(view.healthy.get(resource, ()))
        held = holders.get(resource, {})
        differences = [
            f"{some_of(sorted(held[device_id]))} holds '{device_id}', which we would not offer"
            for device_id in sorted(held.keys() - ours)
        ]
        differences += (
            f"'{unit.name}' would be withheld: {unit.host_uses[0].reason}. {_REMEDY}"
            for unit in units
            if unit.host_uses and unit.problem and not {*believed, *held}.isdisjoint(unit.ids)
        )
        differences += (
            f"'{unit.name}' would be withheld: {unit.outranked}. To offer both, set allowOverlap"
            for unit in units
            if unit.outranked and not {*believed, *held}.isdisjoint(unit.ids)
        )
        differences += (
            f"'{unit.name}' would be Unhealthy: {unit.problem}"
            for unit in units
            if unit.problem and not (unit.host_uses or unit.outranked)
            if not believed.isdisjoint(unit.ids)
        )
        if lost := sorted(believed - ours):
            differences.append(f"{counted(len(lost), 'ID')} would go: {some_of(lost)}")
        if new := sorted(ours - believed):
            differences.append(f"{counted(len(new), 'ID')} would be new: {some_of(new)}")
        if kept := ours & held.keys():
            offer = Offer(resource_message(resource, listings[resource]))
            with contextlib.suppress(UnreadableCheckpoint):
                for ids, answer in read_answers(settings.plugin_directory, resource):
                    differences += _changed_answer(ids, answer, offer) if ids <= kept else ()
        comparisons.append(Comparison(resource, len(ours), len(believed), differences))
    return comparisons


def _changed_answer(
    ids: frozenset[str], answer: ContainerAllocateResponse, offer: Offer
) -> Iterator[str]:
    with contextlib.suppress(Refusal):
        had, would_have = _contents(answer), _contents(offer.allocate(ids))
        for what in sorted(had.keys() | would_have.keys()):
            if had.get(what) != would_have.get(what):
                yield (
                    f"with '{min(ids)}', {what} is {had.get(what, 'absent')} now "
                    f"and would be {would_have.get(what, 'absent')}"
                )


def _contents(answer: ContainerAllocateResponse) -> dict[str, str]:
    """As the container sees it: a link and the node that it leads to are the same."""
    contents = {f"${name}": f"'{_in_order(value)}'" for name, value in answer.envs.items()}
    for device in answer.devices:
        permissions = "".join(sorted(device.permissions))
        contents[device.container_path] = f"{os.path.realpath(device.host_path)} ({permissions})"
    for mount in answer.mounts:
        contents[mount.container_path] = f"{mount.host_path} ({'ro' if mount.read_only else 'rw'})"
    return contents


def _in_order(value: str) -> str:
    """Other plugins list a container's devices in the kubelet's order, which is arbitrary."""
    if value.startswith("{"):
        with contextlib.suppress(ValueError):
            return json.dumps(json.loads(value), sort_keys=True)
    return ",".join(sorted(value.split(",")))
