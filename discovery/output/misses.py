"""The devices that a rule does not give, and how near each comes to matching."""

import difflib
import itertools
import os
from collections.abc import Iterator, Set

from chassis.files import list_directory
from chassis.text import from_device
from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member
from discovery.hardware.globs import parse_glob, parse_search
from discovery.hardware.view import Hardware
from discovery.output.moment import Explanation, Moment
from discovery.output.near_misses import lacks_node, near_misses, why_no_node
from discovery.output.node_view import describe_device
from discovery.rules.conditions import Condition, Selector, selects
from discovery.rules.exclusions import Excluded
from discovery.rules.rule import Rule
from discovery.rules.unit import Notice

_MOST_NEAR_MISSES = 3
_MOST_NEIGHBOURS = 1000
# So many devices share these that they say little of which one was meant.
_COMMONPLACE = ("subsystem", "devtype")
_NAMES = ("name", "path", "devicematch")  # Every device has a value for these.


def misses_of_device(device: Device, view: Moment, offering: Set[str]) -> list[Explanation]:
    """The rules nearest to wanting it, of those whose labels are not in `offering`."""
    others = [rule for rule in view.rules if rule.selectors and rule.label not in offering]
    ranked = sorted((_miss(rule, device, view) for rule in others), key=lambda miss: -miss[0])
    return [miss for _, miss in ranked if miss["reason"] or not offering][:_MOST_NEAR_MISSES]


def misses_of_rule(rule: Rule, view: Moment, resource: str | None) -> list[Explanation]:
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


def near_misses_of(rule: Rule, view: Moment) -> list[Notice]:
    return list(near_misses(rule, [*view.by_syspath.values(), *_neighbours(rule, view)]))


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
        return 0.3 * (condition.key not in _NAMES) + 0.6 * _likeness(condition, found) ** 2

    return sum(map(of, selector)) / len(selector)


def _nearest_value(condition: Condition, device: Device) -> str:
    values = condition.values(device)
    return max(
        values, key=lambda v: (bool(condition.accepts(v)), _likeness(condition, v)), default=""
    )


def _likeness(condition: Condition, value: str) -> float:
    return difflib.SequenceMatcher(None, condition.wanted.lower(), value.lower()).ratio()


def _literal_directory(glob: str) -> str:
    if search := parse_search(glob):
        return os.path.dirname(f"{search.root}/{search.prefix}")
    literals = itertools.takewhile(bool, (each.literal for each in parse_glob(glob)[:-1]))
    return os.path.join("/", *filter(None, literals))


def missing_directories(rule: Rule) -> Iterator[str]:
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
