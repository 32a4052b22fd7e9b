"""The units of one resource, present and departed."""

from dataclasses import dataclass, field, replace

from discovery.catalog.grants import Grant, UnitKey
from discovery.model import Unit

# Rewriting a partition table removes and adds each partition three times in about a second.
_FLAP_COUNT = 3
_FLAP_WINDOW = 3.0
QUIET = 1.0
# Added to a unit's name, this names the entry that keeps the IDs which it no longer has.
SURPLUS = " (former shares)"


@dataclass
class Entry:
    unit: Unit  # as last seen
    gone_since: float | None = None
    # When it came into use while we were watching. A pod may have got it a moment before.
    in_use_since: float = float("-inf")
    # The pods that held it before anybody held a unit that it takes turns with. None if unknown.
    first_holders: frozenset[str] | None = None
    _failures: list[float] = field(default_factory=list)

    @property
    def quiet_at(self) -> float:
        """When it may be Healthy again, if it keeps coming and going; else 0."""
        if len(self._failures) < _FLAP_COUNT:
            return 0.0
        is_flapping = self._failures[-1] - self._failures[0] < _FLAP_WINDOW
        return self._failures[-1] + QUIET if is_flapping else 0.0

    def see(self, unit: Unit, now: float) -> None:
        if unit.problem:
            self._note_failure(now)
        if not set(unit.host_uses) <= set(self.unit.host_uses):
            was_on_offer = self.unit.footprint.nodes and not self.unit.problem
            self.in_use_since = now if was_on_offer else float("-inf")
        self.unit, self.gone_since = unit, None

    def depart(self, now: float) -> None:
        if self.gone_since is None:
            self._note_failure(now)
            self.gone_since = now
        self.unit = replace(
            self.unit,
            problem="the device is gone, or no longer matches",
            footprint=self.unit.footprint.as_remembered(),
            host_uses=(),
        )

    def _note_failure(self, now: float) -> None:
        if not self.unit.problem:
            self._failures = [*self._failures[1 - _FLAP_COUNT :], now]


@dataclass
class Roster:
    rule: str = ""  # the label of the rule that gives this resource, if one has been chosen
    entries: dict[str, Entry] = field(default_factory=dict)  # by unit name
    through_dra: bool | None = None  # None until it is first listed
    # When it left the other API. None once nothing can hold it, or still get it, through that one.
    moved_at: float | None = None
    has_had_hardware: bool = False  # that could be mistaken for other, unlike /dev/fuse

    def offer_through(self, *, dra: bool, now: float) -> None:
        if self.through_dra is None and dra:  # The plugin that we replace may have offered it.
            self.moved_at = float("-inf")
        elif self.through_dra not in (None, dra):
            self.moved_at = now
        self.through_dra = dra

    def keep_departed(
        self, name: str, ids: tuple[str, ...], numa_node: int | None, now: float
    ) -> None:
        """Pods may hold IDs that no unit has any more, so they stay as a departed unit."""
        earlier = self.entries[name].unit.ids if name in self.entries else ()
        self.entries[name] = Entry(Unit(name, (*earlier, *ids), numa_node=numa_node))
        self.entries[name].depart(now)

    def drop_reused_ids(self) -> None:
        """An ID that is listed both Healthy and Unhealthy counts twice at the kubelet."""
        departed = [entry for entry in self.entries.values() if entry.gone_since is not None]
        if not departed:
            return
        in_use = {i for e in self.entries.values() if e.gone_since is None for i in e.unit.ids}
        for entry in departed:
            ids = tuple(device_id for device_id in entry.unit.ids if device_id not in in_use)
            in_use.update(ids)
            entry.unit = replace(entry.unit, ids=ids)
            if not ids:
                del self.entries[entry.unit.name]


@dataclass
class Memory:
    """What outlasts a restart."""

    rosters: dict[str, Roster] = field(default_factory=dict)  # by resource
    granted: dict[UnitKey, Grant] = field(default_factory=dict)  # of present units
    withdrawn: list[Grant] = field(default_factory=list)
    # The signatures that a disk got from its holder, by the name of its identity.
    own_signatures: dict[str, frozenset[str]] = field(default_factory=dict)
    has_stand_ins: bool = True  # Until `migrate` has found that it has none.
    # For discovery's reader: see `RecordOwners`.
    udev_records: dict[str, tuple[int, int, int]] = field(default_factory=dict)
