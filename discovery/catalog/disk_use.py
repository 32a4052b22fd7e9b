"""Whether a disk's use is the host's, or that of a pod which holds or held it."""

from typing import NamedTuple

from discovery.catalog.entries import Entry, Memory
from discovery.catalog.grants import UnitKey
from discovery.catalog.holders import Holders
from discovery.hardware.host_use import HostUse


class DiskUse(NamedTuple):
    by_host: HostUse | None = None
    # The host has taken it since it was on offer, so its holder must not start on it.
    is_taken_over: bool = False
    awaits_holders: bool = False


def judge_use(key: UnitKey, entry: Entry, memory: Memory, holders: Holders | None) -> DiskUse:
    """Also notes in `memory` the signatures that it sees a holder write."""
    _forget_wiped_signatures(entry, memory)
    if not (uses := unexplained_uses(entry, memory)):
        return DiskUse()
    grant = memory.granted.get(key)
    seen_free = grant.seen_free if grant else frozenset()
    if certain := [use for use in uses if use.is_certain]:
        return DiskUse(certain[0], any(u.of in seen_free and not u.is_presumed for u in certain))
    if older := [use for use in uses if use.signature and use.of not in seen_free]:
        return DiskUse(older[0])
    if holders is None or holders.show_free(key[0], entry.unit.ids, entry.in_use_since):
        return DiskUse(uses[0])
    if holders.asked_at < entry.in_use_since or not holders.of(key[0], entry.unit.ids):
        return DiskUse(awaits_holders=True)
    for name in {use.of for use in uses if use.signature}:
        on_it = (use.signature for use in entry.unit.host_uses if use.of == name)
        memory.own_signatures[name] = frozenset(filter(None, on_it))
    return DiskUse()


def unexplained_uses(entry: Entry, memory: Memory) -> list[HostUse]:
    """Without the signatures that a holder wrote, nor the idle volumes that those lead to."""
    uses = entry.unit.host_uses
    own = [use for use in uses if use.signature in memory.own_signatures.get(use.of, ())]
    signed = {use.of for use in own}
    return [
        use
        for use in uses
        if use not in own and not (use.is_stacked and not use.signature and use.of in signed)
    ]


def _forget_wiped_signatures(entry: Entry, memory: Memory) -> None:
    """Without a UUID, the host's next signature would look the same.

    One with a UUID stays: udevd may record it only at the next boot.
    """
    present = {(use.of, use.signature) for use in entry.unit.host_uses}
    for name in memory.own_signatures.keys() & {each.name for each in entry.unit.footprint.own}:
        kept = {s for s in memory.own_signatures.pop(name) if " " in s or (name, s) in present}
        if kept:
            memory.own_signatures[name] = frozenset(kept)
