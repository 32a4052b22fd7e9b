"""What may and must be so, going by the cells that host paths lead to. It imports no product code.

It sees what the kubelet and the runtime see: Healthy IDs, host paths, and refused starts.
"""

import os
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.safety.property.configs import Entry, in_precedence, is_at
from tests.safety.property.kernel_devices import KernelDevice


class Violation(AssertionError):
    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


class Reach(NamedTuple):
    """A node that an answer leads to."""

    device: KernelDevice
    is_in_directory: bool = False
    is_common: bool = False


@dataclass(eq=False)
class Offer:
    resource: str
    id: str
    api: str
    entry: Entry
    reaches: list

    @property
    def cells(self):
        return _cells(self.reaches)

    def __str__(self):
        return f"{self.id} of {self.resource} {sorted(each.device.node for each in self.reaches)}"


@dataclass(eq=False)
class Pod:
    name: str
    given: Offer
    holds: list = field(default_factory=list)  # nothing until a container has started
    # Each entry that has given its resource since, as the operator may change the terms.
    entries: list = field(default_factory=list)
    # The entries that have had a node of its own beside it, where their dialect means to share.
    beside: set = field(default_factory=set)
    is_untouched: bool = True

    def __str__(self):
        return f"{self.name}, with {self.given}"


class Oracle:
    def __init__(self, machine):
        self.pods = []
        self.entries = []
        self._machine = machine
        self._devices = []

    def offer(self, resource, device_id, api, paths):
        entry = next((each for each in self.entries if each.gives(resource)), None)
        if entry is None:
            raise Violation("no entry gives a Healthy ID", f"{device_id} of {resource}")
        return Offer(resource, device_id, api, entry, self._reaches(paths, entry))

    def look(self):
        """Call it after each change of the machine, the config or the pods."""
        before, self._devices = self._devices, self._machine.devices
        for pod in self.pods:
            given = pod.given
            now = next((each for each in self.entries if each.gives(given.resource)), None)
            if now and now not in pod.entries:
                pod.entries.append(now)
            for other in self.entries if now and now.dialect else ():
                pod.beside |= {
                    (other.name, device.cells)
                    for device in self._devices
                    if other.dialect == now.dialect and _has(other, device) and _has(now, device)
                }
            was, stays = (
                [each for each in devices if _has(given.entry, each) or each.cells & given.cells]
                for devices in (before, self._devices)
            )
            has_rival = any(o is not pod and o.given.cells & given.cells for o in self.pods)
            # The holder of an empty directory takes turns with whatever arrives in it.
            has_empty_rival = any(
                device.cells & given.cells and device.node.startswith(_directory_of(o.given.entry))
                for o in self.pods
                if o is not pod and _is_for_directory(o.given.entry) and not o.given.cells
                for device in self._devices
            )
            is_hosts = given.cells & self._machine.host_cells and not given.entry.allows_host_use
            if (
                now != given.entry
                or was != stays
                or is_hosts
                or has_empty_rival
                or (has_rival and _may_yield(pod, self.pods))
            ):
                pod.is_untouched = False

    def note_reboot(self):
        """No container has a node open, so a pod holds only what is its own for good."""
        for pod in self.pods:
            pod.holds = [each for each in pod.holds if not each.is_in_directory]

    def check_offers(self, offers, *, is_settled):
        """Until it `is_settled`, units that take turns may still be Healthy."""
        for offer in offers:
            entry = offer.entry
            if (used := offer.cells & self._machine.host_cells) and not entry.allows_host_use:
                raise Violation("the host's hardware is Healthy", f"{offer} reaches {sorted(used)}")
            for device in filter(entry.excludes, self._devices):
                if device.cells and device.cells <= _cells(
                    e for e in offer.reaches if not e.is_common
                ):
                    raise Violation("excluded hardware is Healthy", f"{offer} has {device.syspath}")
            if not is_free(offer, self.pods):
                continue
            for pod in self.pods:
                for ours, theirs in _unmeant(offer, offer.reaches, [entry], set(), pod):
                    if is_settled or _is_direct(ours, theirs):
                        detail = f"{offer} reaches {theirs.device.node} of {pod}"
                        raise Violation("a pod's hardware is Healthy", detail)

    def check_start(self, pod, paths, refusal, *, is_informed=True):
        """Unless it `is_informed`, devherd has yet to hear of the latest change."""
        if refusal or not all(map(os.path.exists, paths)):
            if pod.is_untouched and is_informed:
                raise Violation("an untouched pod cannot start", f"{pod}: {refusal or paths}")
            return
        given = pod.given
        reaches = self._reaches(paths, given.entry)
        if any(each.is_in_directory for each in given.reaches) or _is_for_directory(given.entry):
            reaches = [each._replace(is_in_directory=True) for each in reaches]
        elif (foreign := _cells(reaches) - given.cells) and not _has_grown(given, reaches):
            raise Violation("a pod starts on other hardware", f"{pod} gets {sorted(foreign)}")
        if not is_informed:
            return
        allows_host_use = any(each.allows_host_use for each in pod.entries)
        if (used := _cells(reaches) & self._machine.host_cells) and not allows_host_use:
            raise Violation("a pod starts on the host's hardware", f"{pod} gets {sorted(used)}")
        for other in self.pods:
            if other is not pod and any(_unmeant(given, reaches, pod.entries, pod.beside, other)):
                raise Violation("two pods have one device", f"{pod}, and {other}")
        pod.holds = reaches

    def check_all_is_offered(self, offers):
        """For a node without pods, once time has passed."""
        earlier = set()
        for entry in in_precedence(self.entries):
            pieces = self._pieces(entry)
            healthy = [each.cells for each in offers if each.entry is entry]
            for piece in pieces:
                # Of an entry's own units that overlap, one is enough.
                is_contested = any(piece & other and piece != other for other in pieces)
                is_free = not (piece & earlier or is_contested or self._is_withheld(entry, piece))
                if is_free and not any(piece <= cells for cells in healthy):
                    raise Violation(
                        "free hardware is not offered", f"{entry.name}: {sorted(piece)}"
                    )
            earlier = earlier.union(*pieces)

    def _pieces(self, entry):
        """The cells of each unit that the entry's author expects."""
        pieces = {}
        extra = [each for each in self._devices if entry.extra and is_at(each, entry.extra)]
        for device in filter(entry.wants, self._devices):
            key = {"each": device.syspath, "thing": device.thing, "all": ""}[entry.together]
            mates = [d for d in self._devices if d.thing == device.thing and d.kind == "group"]
            pieces[key] = pieces.get(key, device.cells).union(
                device.cells, *(each.cells for each in (*extra, *mates))
            )
        return [each for each in pieces.values() if each]

    def _is_withheld(self, entry, piece):
        lacks_extra = entry.extra and not any(is_at(each, entry.extra) for each in self._devices)
        return (
            lacks_extra
            or (piece & self._machine.host_cells and not entry.allows_host_use)
            or any(each.cells <= piece for each in self._devices if entry.excludes(each))
        )

    def _reaches(self, paths, entry):
        found = []
        for path in paths:
            target = os.path.realpath(path)
            is_common = entry.is_extra_common and path == entry.extra and path == paths[-1]
            found += [
                Reach(device, device.node != target, is_common)
                for device in self._devices
                if device.cells and f"{device.node}/".startswith(f"{target}/")
            ]
        return found


def is_free(offer, pods):
    """Whether the kubelet or the scheduler would give it to a pod."""
    held = ((pod.given.resource, pod.given.id, pod.given.api) for pod in pods)
    return (offer.resource, offer.id, offer.api) not in held


def _cells(reaches):
    return frozenset().union(*(each.device.cells for each in reaches))


def _has(entry, device):
    return entry.wants(device) or (entry.extra and is_at(device, entry.extra))


def _is_for_directory(entry):
    """Its holder gets whatever is in the directory when a container starts."""
    spellings = ("/dev/bus/usb", "/dev/vfio", "^bus/usb$", "^vfio$")
    return any(f"'{each}'" in str(entry.body) for each in spellings)


def _directory_of(entry):
    return "/dev/bus/usb/" if "bus/usb" in str(entry.body) else "/dev/vfio/"


def _has_grown(given, reaches):
    """A claim on "all that match" gets a later match too, unless it is the host's or a pod's."""
    entry = given.entry
    can_grow = entry.together == "all" or "'optional': True" in str(entry.body)
    return given.api == "dra" and can_grow and given.cells <= _cells(reaches)


def _may_yield(pod, pods):
    """Two pods were admitted to units that take turns, so either may be refused."""
    given = pod.given
    others = (each for each in pods if each is not pod)
    return any(
        any(_unmeant(given, given.reaches, [given.entry], pod.beside, other, other.given.reaches))
        for other in others
    )


def _is_direct(ours, theirs):
    kinds = {ours.device.kind, theirs.device.kind}
    comes_along = any(each.is_in_directory or each.is_common for each in (ours, theirs))
    return not (comes_along or "group" in kinds or ("volume" in kinds and len(kinds) > 1))


def _unmeant(offer, reaches, entries, beside, pod, held=None):
    """The pairs of nodes through which these meet a pod, where nobody asked for that."""
    held = pod.holds if held is None else held
    in_both = {each.device.cells for each in reaches} & {each.device.cells for each in held}
    for ours in reaches:
        for theirs in held:
            met = ours.device.cells & theirs.device.cells
            if not met or (ours.is_common and theirs.is_common):
                continue
            same = [cells for cells in in_both if met <= cells]
            is_beside = any(
                (offer.entry.name, cells) in pod.beside or (pod.given.entry.name, cells) in beside
                for cells in same
            )
            can_share = same or not _is_direct(ours, theirs)
            if not is_beside and not any(
                (can_share and one.shares > 1 and other.shares > 1)
                or (_are_two(one, other) and (one.allows_overlap or other.allows_overlap))
                for one in entries
                for other in pod.entries
            ):
                yield ours, theirs


def _are_two(one, other):
    """`allowOverlap` is about other entries."""
    matchers = [each.body.get("matcher") for each in (one, other)]
    are_other_partitions = one.section == "partitions" and matchers[0] != matchers[1]
    return (one.section, one.name) != (other.section, other.name) or are_other_partitions
