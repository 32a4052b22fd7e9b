"""The units of one resource, present and departed."""

from dataclasses import dataclass, field, replace

from chassis.names import Api
from discovery.catalog.holders import Holders
from discovery.rules.unit import Unit

# Rewriting a partition table removes and adds each partition three times in about a second.
_FLAP_COUNT = 3
_FLAP_WINDOW = 3.0
QUIET = 1.0
# Added to a unit's name, this names the record that keeps the IDs which it no longer has.
SURPLUS = " (former shares)"


@dataclass(frozen=True)
class KnownUnit:
    unit: Unit  # as last seen
    gone_since: float | None = None
    # When it came into use while we were watching. A pod may have got it a moment before.
    in_use_since: float = float("-inf")
    # The pods that held it before anybody held a unit that it takes turns with. None if unknown.
    first_holders: frozenset[str] | None = None
    failures: tuple[float, ...] = ()  # the times of the last few

    @property
    def quiet_at(self) -> float:
        """When it may be Healthy again, if it keeps coming and going; else 0."""
        if len(self.failures) < _FLAP_COUNT:
            return 0.0
        is_flapping = self.failures[-1] - self.failures[0] < _FLAP_WINDOW
        return self.failures[-1] + QUIET if is_flapping else 0.0

    def seen_as(self, unit: Unit, now: float) -> "KnownUnit":
        since = self.in_use_since
        if not set(unit.host_uses) <= set(self.unit.host_uses):
            was_on_offer = self.unit.footprint.nodes and not self.unit.problem
            since = now if was_on_offer else float("-inf")
        failures = self._with_failure(now) if unit.problem else self.failures
        return KnownUnit(unit, None, since, self.first_holders, failures)

    def departed(self, now: float) -> "KnownUnit":
        unit = self.unit.but(
            problem="the device is gone, or no longer matches",
            footprint=self.unit.footprint.as_remembered(),
            host_uses=(),
        )
        if self.gone_since is not None:
            return replace(self, unit=unit)
        return replace(self, unit=unit, gone_since=now, failures=self._with_failure(now))

    def _with_failure(self, now: float) -> tuple[float, ...]:
        return self.failures if self.unit.problem else (*self.failures[1 - _FLAP_COUNT :], now)


@dataclass
class KnownResource:
    rule: str = ""  # the label of the rule that gives this resource, if one has been chosen
    units: dict[str, KnownUnit] = field(default_factory=dict)  # by name
    api: Api | None = None  # None until it is first listed
    # When it left another API. None once nothing can hold it, or still get it, through that one.
    moved_at: float | None = None
    has_had_hardware: bool = False  # that could be mistaken for other, unlike /dev/fuse

    def offer_through(self, api: Api, now: float) -> None:
        if self.api is None and api is not Api.DEVICE_PLUGIN:
            self.moved_at = float("-inf")  # The plugin that we replace may have offered it.
        elif self.api not in (None, api):
            self.moved_at = now
        self.api = api

    def see(self, unit: Unit, now: float, *, was_given: bool) -> None:
        """If pods hold its IDs and it was forgotten, so was who came first. They then yield."""
        former = self.units.get(unit.name) or KnownUnit(
            unit, first_holders=frozenset() if was_given else None
        )
        self.units[unit.name] = former.seen_as(unit, now)
        has_hardware = any(part.identity.is_lasting for part in unit.footprint.parts)
        self.has_had_hardware |= has_hardware and bool(unit.nodes)
        if former.unit.ids != unit.ids and (dropped := {*former.unit.ids} - {*unit.ids}):
            name = unit.name + SURPLUS
            self.keep_departed(name, tuple(sorted(dropped)), former.unit.numa_node, now)
            self.units[name] = replace(self.units[name], first_holders=former.first_holders)

    def forget_departed(
        self, resource: str, holders: Holders | None, now: float, after: float
    ) -> list[float]:
        """Those that nobody holds. Returns when each of the others will have been gone so long."""
        times = []
        for name, record in list(self.units.items()):
            if (since := record.gone_since) is None:
                continue
            if now < since + after:
                times.append(since + after)
            elif holders is not None and holders.show_free(resource, record.unit.ids, since):
                del self.units[name]
        return times

    def keep_departed(
        self, name: str, ids: tuple[str, ...], numa_node: int | None, now: float
    ) -> None:
        """Pods may hold IDs that no unit has any more, so they stay as a departed unit."""
        earlier = self.units[name].unit.ids if name in self.units else ()
        self.units[name] = KnownUnit(Unit(name, (*earlier, *ids), numa_node=numa_node)).departed(
            now
        )

    def drop_reused_ids(self) -> None:
        """An ID that is listed both Healthy and Unhealthy counts twice at the kubelet."""
        departed = [record for record in self.units.values() if record.gone_since is not None]
        if not departed:
            return
        in_use = {i for e in self.units.values() if e.gone_since is None for i in e.unit.ids}
        for record in departed:
            ids = tuple(device_id for device_id in record.unit.ids if device_id not in in_use)
            in_use.update(ids)
            if not ids:
                del self.units[record.unit.name]
            elif ids != record.unit.ids:
                self.units[record.unit.name] = replace(record, unit=replace(record.unit, ids=ids))
