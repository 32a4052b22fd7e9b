"""The units of one resource, present and departed."""

from dataclasses import dataclass, field, replace

from discovery.catalog.vacated import UnitKey, Vacated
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
        if unit.host_use and not self.unit.host_use:
            was_on_offer = self.unit.own_nodes and not self.unit.problem
            self.in_use_since = now if was_on_offer else float("-inf")
        self.unit, self.gone_since = unit, None

    def depart(self, now: float) -> None:
        if self.gone_since is None:
            self._note_failure(now)
            self.gone_since = now
        self.unit = replace(
            self.unit,
            problem="the device is gone, or no longer matches",
            own_nodes={},
            syspaths=frozenset(),
            host_use=None,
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

    def offer_through(self, *, dra: bool, now: float) -> None:
        if self.through_dra is None and dra:  # The plugin that we replace may have offered it.
            self.moved_at = float("-inf")
        elif self.through_dra not in (None, dra):
            self.moved_at = now
        self.through_dra = dra

    def keep_surplus(self, former: Unit, dropped: tuple[str, ...], now: float) -> str:
        """Pods may hold IDs that a unit has dropped, so they stay as a departed unit. Its name."""
        name = former.name + SURPLUS
        surplus = Unit(name, dropped, numa_node=former.numa_node, hardware=former.hardware)
        surplus = replace(surplus, place=former.place)
        if earlier := self.entries.get(name):
            hardware = surplus.hardware & earlier.unit.hardware
            surplus = replace(surplus, ids=(*earlier.unit.ids, *dropped), hardware=hardware)
        self.entries[name] = Entry(surplus)
        self.entries[name].depart(now)
        return name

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
    vacated: list[Vacated] = field(default_factory=list)
    # Of each present unit's hardware, what a pod could have got. Where that is not known, all.
    offered: dict[UnitKey, frozenset[str]] = field(default_factory=dict)
