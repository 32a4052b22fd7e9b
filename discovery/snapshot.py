"""The catalog as plain data, for reports and for commands that explain it."""

import base64
from collections.abc import Mapping
from typing import TypedDict

from chassis.reports import UnitReport
from discovery.catalog.catalog import Listing
from discovery.catalog.grants import UnitKey
from discovery.catalog.holders import Holders
from discovery.publishing import resource_message


class UnitDetails(TypedDict):
    since: float | None  # Unix time of its last change of health
    holders: list[str] | None  # None if unknown
    syspaths: list[str]


class ResourceSnapshot(TypedDict):
    rule: str
    message: str  # as on the bus, in base64
    units: dict[str, UnitDetails]


def snapshot(
    listings: Mapping[str, Listing], holders: Holders | None, since: Mapping[UnitKey, float]
) -> dict[str, ResourceSnapshot]:
    return {
        name: ResourceSnapshot(
            rule=listing.rule.label,
            message=base64.b64encode(resource_message(name, listing).SerializeToString()).decode(),
            units={
                unit.name: UnitDetails(
                    since=since.get((name, unit.name)),
                    holders=holders.of(name, unit.ids) if holders else None,
                    syspaths=sorted(filter(None, (each.syspath for each in unit.footprint.parts))),
                )
                for unit in listing.units
            },
        )
        for name, listing in sorted(listings.items())
    }


def unit_reports(resource: str, listing: Listing, holders: Holders | None) -> list[UnitReport]:
    return [
        UnitReport(
            name=unit.name,
            ids=list(unit.ids),
            problem=unit.problem,
            stale=unit.name in listing.stale,
            holders=holders.of(resource, unit.ids) if holders else [],
        )
        for unit in listing.units
    ]


def differences(
    before: Mapping[str, Listing], after: Mapping[str, Listing]
) -> dict[str, list[str]]:
    kept = sorted(before.keys() & after.keys())
    return {
        "added": sorted(after.keys() - before.keys()),
        "removed": sorted(before.keys() - after.keys()),
        "changed": [
            name
            for name in kept
            if resource_message(name, before[name]) != resource_message(name, after[name])
        ],
    }
