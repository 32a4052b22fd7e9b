"""Why a resource or a device is offered, unhealthy or missing."""

import re

from chassis.errors import UsageError
from chassis.text import some_of, suggestion
from discovery.hardware.devices import Device
from discovery.output.misses import (
    misses_of_device,
    misses_of_rule,
    missing_directories,
    near_misses_of,
)
from discovery.output.moment import Explanation, Moment
from discovery.output.volumes import volume_of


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
        miss
        for rule in rules
        for miss in misses_of_rule(rule, view, name if "{" not in name else None)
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
            *(str(each) for rule in rules for each in near_misses_of(rule, view)),
            *(note for rule in rules for note in missing_directories(rule)),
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
    subject = device.node or device.name
    return {
        "subject": subject,
        "offered": _is_offered(resources),
        "resources": resources,
        "misses": misses_of_device(device, view, {each["rule"] for each in resources}),
        "notes": [
            str(each) for each in view.notices if re.search(rf"{re.escape(subject)}\b", each.detail)
        ],
    }
