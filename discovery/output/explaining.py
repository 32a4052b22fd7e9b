"""Why a resource or a device is offered, unhealthy or missing."""

import difflib
import itertools
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from chassis.errors import UsageError
from chassis.files import list_directory
from chassis.process.reports import VolumeReport
from chassis.text import from_device, some_of, suggestion
from discovery.catalog.grants import UnitKey
from discovery.catalog.holders import Holders
from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member
from discovery.hardware.globs import parse_glob
from discovery.hardware.view import Hardware
from discovery.holders.staleness import Affected
from discovery.output.bus import resource_message
from discovery.output.descriptions import describe_resource
from discovery.output.holders import stale_holders
from discovery.output.near_misses import lacks_node, near_misses, why_no_node
from discovery.output.node_view import NodeView, describe_device, units_by_device
from discovery.output.notices import of_hardware
from discovery.output.volumes import volume_of
from discovery.pipeline import Pipeline
from discovery.rules.conditions import Condition, Selector, selects
from discovery.rules.exclusions import Excluded
from discovery.rules.rule import Rule
from discovery.rules.unit import Notice

_MOST_NEAR_MISSES = 3
_MOST_NEIGHBOURS = 1000
# So many devices share these that they say little of which one was meant.
_COMMONPLACE = ("subsystem", "devtype")

Explanation = dict[str, Any]


class Moment(NodeView):
    """All that an explanation draws on. Nothing in it changes, so a thread may have it."""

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

    def near_misses_of(self, rule: Rule) -> list[Notice]:
        return list(near_misses(rule, [*self.by_syspath.values(), *_neighbours(rule, self)]))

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


def _is_offered(resources: list[Explanation]) -> bool:
    return any(unit["ids"] and unit["healthy"] for each in resources for unit in each["units"])


def explain(name: str, view: Moment) -> Explanation:
    rules = [*view.rules, *(each.rule for each in view.set_aside)]
    of_volumes = (each["resource"] for each in view.volumes.values())
    titles = [*view.listings, *(rule.title for rule in rules), *of_volumes]
    found = sorted({each for each in titles if name in (each, each.partition("/")[2])})
    if len(found) > 1:
        raise UsageError(f"'{name}' could be {' or '.join(found)}; give the whole name")
    if found:
        return _of_resource(found[0], view)
    if name in view.volumes:
        return _of_volume(name, view)
    if device := view.find_device(name):
        return _of_device(device, view)
    for rule in rules:  # A resource that no device has given yet.
        whole = name if "/" in name else f"{rule.title.partition('/')[0]}/{name}"
        if rule.covers(whole):
            return _of_resource(whole, view)
    names = [*(each.partition("/")[2] for each in titles), *(each.name for each in view.devices)]
    meant = suggestion(name.rpartition("/")[2], names)
    known = f"there are {some_of(sorted(set(titles)), 8)}" if titles else "the config has no rules"
    advice = f"did you mean '{meant}'?" if meant else known
    raise UsageError(f"no resource or device is called '{name}'; {advice}")


def _of_resource(name: str, view: Moment) -> Explanation:
    rules = [r for r in view.rules if r.covers(name) or r.title == name]
    resources = [
        view.resource(each)
        for each in sorted(view.listings)
        if each == name or any(rule.title == name and rule.covers(each) for rule in rules)
    ]
    healthy = _is_offered(resources)
    misses = [
        miss for rule in rules for miss in _misses(rule, view, name if "{" not in name else None)
    ]
    is_short = any(notice.resource == name for notice in view.warnings)
    return {
        "subject": name,
        "offered": healthy,
        "resources": resources,
        # With healthy units, only devices that match and yet are not offered are of interest.
        "misses": [miss for miss in misses if is_short or not healthy or miss["reason"]],
        "notes": [
            *(str(each) for each in view.notices if each.resource in ("", name)),
            *(str(each) for rule in rules for each in view.near_misses_of(rule)),
            *(note for rule in rules for note in _missing_directories(rule)),
            *view.notes_on_volumes(name, resources),
            *(
                f"{each.rule.label}: {each.reason}"
                for each in view.set_aside
                if not each.waits and (each.rule.covers(name) or each.rule.title == name)
            ),
        ],
    }


def _of_volume(name: str, view: Moment) -> Explanation:
    resources = [
        view.resource(resource, unit.name)
        for resource, listing in view.listings.items()
        for unit in listing.units
        if volume_of(listing, unit) == name
    ]
    return {
        "subject": name,
        "offered": _is_offered(resources),
        "resources": resources,
        "misses": [],
        "notes": list(view.notes_on_volumes(name, resources)),
    }


def _of_device(device: Device, view: Moment) -> Explanation:
    resources = [view.resource(*unit) for unit in view.units_with(device)]
    offering = {each["rule"] for each in resources}
    others = [rule for rule in view.rules if rule.selectors and rule.label not in offering]
    ranked = sorted((_miss(rule, device, view) for rule in others), key=lambda miss: -miss[0])
    subject = device.node or device.name
    return {
        "subject": subject,
        "offered": _is_offered(resources),
        "resources": resources,
        "misses": [miss for _, miss in ranked if miss["reason"] or not resources][
            :_MOST_NEAR_MISSES
        ],
        "notes": [
            str(each) for each in view.notices if re.search(rf"{re.escape(subject)}\b", each.detail)
        ],
    }


def _misses(rule: Rule, view: Moment, resource: str | None) -> list[Explanation]:
    """The devices nearest to what `rule` wants, of those that it does not give to `resource`."""
    if not rule.selectors:
        return []

    def is_given(device: Device) -> bool:
        owners = (owner for owner, _ in view.units_with(device))
        return any(owner == resource if resource else rule.covers(owner) for owner in owners)

    candidates = [each for each in (*view.devices, *_neighbours(rule, view)) if not is_given(each)]
    ranked = sorted((_miss(rule, each, view) for each in candidates), key=lambda miss: -miss[0])
    matching = [miss for _, miss in ranked if miss["reason"]]
    near = [miss for score, miss in ranked if not miss["reason"] and score > 0.5 * ranked[0][0]]
    return matching[:10] + near[:_MOST_NEAR_MISSES]


def _miss(rule: Rule, device: Device, view: Moment) -> tuple[float, Explanation]:
    selector = max(rule.selectors, key=lambda each: _nearness(each, device))
    conditions = [
        {
            "key": each.key,
            "wanted": each.wanted,
            "found": _nearest_value(each, device) or None,
            "holds": each.holds(device),
        }
        for each in selector
    ]
    reason = _why_not_offered(rule, device, view) if selects(selector, device) else None
    miss = {"rule": rule.label, "device": describe_device(device), "conditions": conditions}
    return _nearness(selector, device), {**miss, "reason": reason}


def _why_not_offered(rule: Rule, device: Device, view: Moment) -> str:
    for exclusion in rule.exclusions:
        if selects(exclusion, device):
            return "excluded by " + ", ".join(f"{each.key}: {each.wanted}" for each in exclusion)
    if name := Excluded(rule.exclusions, Hardware(view.by_syspath, {})).reached_by(
        _reached_with(device, view)
    ):
        return f"a pod would reach {name} with it, which is excluded"
    for loser, _ in view.overruled:
        if loser.rule is rule and loser.unit.footprint.has(device):
            return loser.unit.outranked
    if owners := view.units_with(device):
        return f"it gives {owners[0][0]}"
    if lacks_node(rule, device):
        return why_no_node(device, view.devices)
    return rule.further_demands


def _reached_with(device: Device, view: Moment) -> list[Member]:
    group = device.attributes.get("iommu_group")
    others = (
        each for each in view.devices if group and each.attributes.get("iommu_group") == group
    )
    return list(map(Member, (device, *others)))


def _nearness(selector: Selector, device: Device) -> float:
    def of(condition: Condition) -> float:
        if condition.holds(device):
            return 0.5 if condition.key in _COMMONPLACE else 1.0
        if condition.key in _COMMONPLACE or not (found := _nearest_value(condition, device)):
            return 0.0
        # To have a value at all counts: any USB device is nearer to a USB ID than a built-in one.
        return (
            0.3 * (condition.key not in ("name", "path")) + 0.6 * _likeness(condition, found) ** 2
        )

    return sum(map(of, selector)) / len(selector)


def _nearest_value(condition: Condition, device: Device) -> str:
    values = condition.values(device)
    return max(
        values, key=lambda v: (bool(condition.accepts(v)), _likeness(condition, v)), default=""
    )


def _likeness(condition: Condition, value: str) -> float:
    return difflib.SequenceMatcher(None, condition.wanted.lower(), value.lower()).ratio()


def _literal_directory(glob: str) -> str:
    literals = itertools.takewhile(bool, (each.literal for each in parse_glob(glob)[:-1]))
    return os.path.join("/", *filter(None, literals))


def _missing_directories(rule: Rule) -> Iterator[str]:
    for directory in sorted(set(map(_literal_directory, rule.needs.globs))):
        if not os.path.isdir(directory):
            yield f"there is no directory {directory}"


def _neighbours(rule: Rule, view: Moment) -> list[Device]:
    """Files beside those that a glob wants, which sysfs may know nothing of."""
    known = {path for device in view.devices for path in (device.node, *device.links)}
    directories = sorted(set(map(_literal_directory, rule.needs.globs)))
    paths = (os.path.join(each, name) for each in directories for name in list_directory(each))
    unknown = itertools.islice((path for path in paths if path not in known), _MOST_NEIGHBOURS)
    return [
        Device("", "", os.path.basename(path), node=os.path.realpath(path), links=(path,))
        for path in map(from_device, unknown)
    ]
