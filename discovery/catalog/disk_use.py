"""Whether a disk's use is the host's, or that of a pod which holds or held it."""

from collections.abc import Mapping, Set
from typing import NamedTuple

from discovery.catalog.grants import ResourceIds
from discovery.catalog.holders import Holders
from discovery.catalog.known import KnownUnit
from discovery.hardware.host_use import HostUse
from discovery.rules.unit import Unit

Signatures = Mapping[str, frozenset[str]]  # as `Memory.own_signatures`


class DiskUse(NamedTuple):
    by_host: HostUse | None = None
    # The host has taken it since it was on offer, so its holder must not start on it.
    is_taken_over: bool = False
    awaits_holders: bool = False
    barred: frozenset[str] = frozenset()  # nodes in use that the unit has gained since then
    written: Signatures | None = None  # by its holder, as this reading shows


def judge_use(
    held_as: ResourceIds,
    record: KnownUnit,
    own: Signatures,
    holders: Holders | None,
    seen_free: Set[str],
) -> DiskUse:
    """`held_as` lacks the IDs that pods hold from the unit's former hardware."""
    if not (uses := unexplained_uses(record.unit, own)):
        return DiskUse()
    certain = [use for use in uses if use.is_certain]
    if record.unit.volume and record.unit.volume.is_bound:
        return DiskUse(certain[0]) if certain else DiskUse(written=_signatures(record.unit, uses))
    if by_host := certain + [use for use in uses if use.signature and use.of not in seen_free]:
        gained = {use.of for use in by_host if seen_free and not use.is_presumed} - seen_free
        return DiskUse(
            by_host[0],
            any(_is_take_over(use, record.unit, seen_free) for use in by_host),
            barred=frozenset(
                p.node for p in record.unit.footprint.parts if p.identity.name in gained
            ),
        )
    if holders is None or holders.show_free(*held_as, record.in_use_since):
        return DiskUse(uses[0])
    if not holders.of(*held_as):
        # It may have a holder that we have yet to read of. But a pod that got it from now on would
        # pass for the writer of its signature, and for good.
        return DiskUse(next((use for use in uses if use.signature), None), awaits_holders=True)
    if holders.asked_at < record.in_use_since:
        return DiskUse(awaits_holders=True)
    return DiskUse(written=_signatures(record.unit, uses))


def _signatures(unit: Unit, new_uses: list[HostUse]) -> Signatures:
    """All that are on the disks which have a new one."""
    on_disks = [use for use in unit.host_uses if use.signature]
    return {
        name: frozenset(use.signature for use in on_disks if use.of == name)
        for name in {use.of for use in new_uses if use.signature}
    }


def _is_take_over(use: HostUse, unit: Unit, seen_free: Set[str]) -> bool:
    """Whether a holder would start on a disk of the host's that it was not given as such."""
    if use.is_presumed or not seen_free:
        return False
    if use.of in seen_free:
        return use.is_certain
    # It has come into the holder's directory, or taken the path of an extra node.
    has_come_along = all(use.of != each.name for each in unit.footprint.own)
    return has_come_along and (use.is_certain or bool(use.signature))


def unexplained_uses(unit: Unit, signatures: Signatures) -> list[HostUse]:
    """Without the signatures that a holder wrote, nor the idle volumes that those lead to."""
    uses = unit.host_uses
    own = [use for use in uses if use.signature in signatures.get(use.of, ())]
    signed = {use.of for use in own}
    return [
        use
        for use in uses
        if use not in own and not (use.is_stacked and not use.signature and use.of in signed)
    ]


def without_wiped_signatures(
    unit: Unit, own: dict[str, frozenset[str]]
) -> dict[str, frozenset[str]]:
    """Without a UUID, the host's next signature would look the same.

    One with a UUID stays: udevd may record it only at the next boot.
    """
    present = {(use.of, use.signature) for use in unit.host_uses}
    if not (names := own.keys() & {each.name for each in unit.footprint.by_identity}):
        return own
    kept = {n: frozenset(s for s in own[n] if " " in s or (n, s) in present) for n in names}
    return {name: each for name, each in (own | kept).items() if each}
