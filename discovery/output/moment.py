"""One moment of the node, which is all that an explanation draws on."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from chassis.process.reports import VolumeReport
from discovery.catalog.grants import UnitKey
from discovery.catalog.holders import Holders
from discovery.hardware.devices import Device
from discovery.holders.staleness import Affected
from discovery.output.bus import resource_message
from discovery.output.descriptions import describe_resource
from discovery.output.holders import stale_holders
from discovery.output.node_view import NodeView, units_by_device
from discovery.output.notices import of_hardware
from discovery.output.volumes import volume_of
from discovery.pipeline import Pipeline

Explanation = dict[str, Any]


class Moment(NodeView):
    """Nothing in it changes, so a thread may have it."""

    def __init__(
        self,
        pipeline: Pipeline,
        devices: Mapping[str, Device],
        holders: Holders | None,
        since: Mapping[UnitKey, float],  # Unix time of each unit's last change of health
        has_udevd: bool,
        affected: Sequence[Affected] = (),
        volumes: Sequence[VolumeReport] = (),
    ) -> None:
        self.rules, self.listings = pipeline.rules.rules, pipeline.decision.listings
        self.set_aside = pipeline.rules.set_aside
        self.overruled = pipeline.rules.findings.review.overruled
        self.warnings = sorted(of_hardware(pipeline, has_udevd))
        self.notices = [*self.warnings, *sorted(pipeline.rules.findings.review.notes)]
        self.holders, self.since, self.affected = holders, dict(since), affected
        self.volumes = {each["name"]: each for each in volumes}
        domains = (rule.title.partition("/")[0] for rule in self.rules if rule.lists_paths)
        super().__init__(devices, units_by_device(self.listings), next(domains, ""))

    def resource(self, name: str, only_unit: str | None = None) -> Explanation:
        listing, holders = self.listings[name], self.holders
        shown = tuple(unit for unit in listing.units if only_unit in (None, unit.name))
        message = resource_message(name, replace(listing, units=shown))
        described = describe_resource(message, listing.rule.label)
        described["healthy"] = sum(len(unit.ids) for unit in listing.units if not unit.problem)
        described["total"] = sum(len(unit.ids) for unit in listing.units)
        stale = stale_holders(self.affected, name)
        for unit, listed in zip(described["units"], shown, strict=True):
            ids = set(unit["ids"])
            unit["stale_holders"] = [each for each in stale if not ids.isdisjoint(each["ids"])]
            at = self.since.get((name, unit["name"]))
            unit["since"] = at and time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))
            unit["holders"] = holders.of(name, unit["ids"]) if holders else None
            if volume := self.volumes.get(volume_of(listing, listed)):
                unit["volume"] = {**(unit["volume"] or {}), **volume}
                unit["holders"] = volume["pods"]
        return described

    def notes_on_volumes(self, subject: str, shown: list[Explanation]) -> Iterator[str]:
        """Of those with this name or resource that no unit shows: their rule or disk has gone."""
        with_units = {u["volume"]["name"] for each in shown for u in each["units"] if u["volume"]}
        for name, volume in self.volumes.items():
            if subject in (name, volume["resource"]) and name not in with_units:
                claim = f", for the claim {volume['claim']}" if volume["claim"] else ""
                disk = volume["problem"] or f"it is {volume['device']}"
                yield f"the volume {name} is {volume['phase']}{claim}; {disk}"
