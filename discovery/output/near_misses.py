"""Matches that select nothing, although a device is here that their author will have meant."""

import contextlib
import fnmatch
import re
from collections.abc import Iterator, Sequence

from chassis.text import some_of
from discovery.config.patterns import Pattern
from discovery.hardware.devices import Device
from discovery.rules.conditions import Condition, Selector, selects
from discovery.rules.rule import Rule
from discovery.rules.unit import Notice

_NEAR_MISS = "a near miss"
_NO_NODE = "a matching device has no node"
# Programs reach these through sockets.
_THROUGH_SOCKETS = ("bluetooth", "ieee80211", "nfc")


def near_misses(rule: Rule, devices: Sequence[Device]) -> Iterator[Notice]:
    """`devices` are all that are known, with or without a node."""
    devices = sorted(devices, key=lambda each: (not each.node, each.syspath))
    for selector in (*rule.selectors, *rule.exclusions):
        selected = [each for each in devices if selects(selector, each)]
        if not selected:
            slips = filter(None, (_slips(selector, each) for each in devices))
            if slip := next(slips, ""):
                yield Notice(_NEAR_MISS, slip, rule.title)
        elif selector in rule.selectors and all(lacks_node(rule, each) for each in selected):
            detail = f"{selected[0].name}: {why_no_node(selected[0], devices)}"
            yield Notice(_NO_NODE, detail, rule.title)


def lacks_node(rule: Rule, device: Device) -> bool:
    """Only the rules that list their paths hand over nothing but nodes and named interfaces."""
    is_interface = device.subsystem == "net" and "net" in rule.needs.subsystems
    return rule.lists_paths and not device.node and not is_interface


def why_no_node(device: Device, devices: Sequence[Device]) -> str:
    """With what to do."""
    nodes = [each for each in devices if each.node]
    if below := [each.node for each in nodes if each.syspath.startswith(f"{device.syspath}/")]:
        return f"it has no device node itself; match one below it: {some_of(below)}"
    start = "it has no device node, and none below it"
    interfaces = (f"{each.syspath}/" for each in devices if each.subsystem == "net")
    if any(each.startswith(f"{device.syspath}/") for each in interfaces):
        return f"{start}; to offer a network interface, add 'subsystem: net'"
    if device.subsystem in _THROUGH_SOCKETS:
        raw = f", or the raw USB device with 'usb: {device.usb}' alone" * bool(device.usb)
        return f"{start}; programs use it through sockets, so give the pod hostNetwork{raw}"
    if not device.driver:
        advice = "load its driver"
    else:
        # Some drivers register their nodes with no parent.
        loose = (each for each in nodes if not each.hardware_path)
        named = [each.node for each in loose if device.driver in f"{each.subsystem} {each.name}"]
        example = f", such as {named[0]}" if named else ""
        advice = f"if the driver {device.driver} makes one elsewhere, match its 'path'{example}"
    for_vm = "; for a virtual machine, write 'unit: iommu-group'" * (device.subsystem == "pci")
    return f"{start}; {advice}{for_vm}"


def _slips(selector: Selector, device: Device) -> str:
    """Empty unless a slip explains every condition that fails."""
    found = []
    for condition in (each for each in selector if not each.holds(device)):
        values = filter(None, condition.values(device))
        slips = ((value, _slip(condition, value)) for value in values)
        value, advice = next((each for each in slips if each[1]), ("", ""))
        if not advice:
            return ""
        found.append(f"{condition.key} '{value}', not '{condition.wanted}': {advice}")
    return f"{device.node or device.name} has {'; and '.join(found)}"


def _slip(condition: Condition, value: str) -> str:
    wanted, is_glob = condition.wanted, condition.key == "path"

    def fits(text: str, value: str, *, any_case: bool = False) -> bool:
        if is_glob:
            return _as_glob(text.lower(), value.lower()) if any_case else _as_glob(text, value)
        around = ".*" * condition.is_partial
        return _as_pattern(f"{'(?i)' * any_case}{around}(?:{text}){around}", value)

    if (wanted, value) != (wanted.strip(), value.strip()) and fits(wanted.strip(), value.strip()):
        return "they differ in spaces at the ends"
    if fits(wanted, value, any_case=True):
        return "they differ in upper and lower case"
    if is_glob:
        advice = "this key is a glob, so write * for any text, or use 'name' or 'link'"
        return advice if _as_pattern(wanted, value) else ""
    if condition.key == "devicematch":
        return _slip_below_dev(condition, value)
    if wanted == value:
        return "this key is a regular expression, so put \\ before each of its special characters"
    if fnmatch.fnmatchcase(value, wanted):
        return "this key is a regular expression, so write .* for any text and . for one character"
    is_stem = condition.key in ("name", "label", "link") and not wanted[-1:].isdigit()
    if is_stem and value.rstrip("0123456789") == wanted.lstrip("^"):
        return "a pattern must match the whole value, so add .*"
    return ""


def _slip_below_dev(condition: Condition, path: str) -> str:
    """Of a pattern that is searched for in paths that lack their /dev/."""
    if condition.accepts(f"/dev/{path}") and "dev" in condition.wanted:
        return "leave out /dev/"
    if condition.accepts(path.rpartition("/")[2]):
        return "write its directory too"
    if condition.accepts(re.sub(r"[^\w-]", "_", path)):
        return "write the path, and not the resource's name"
    bare = condition.wanted.strip("^$")
    if bare == path.rstrip("0123456789"):
        return "for any number, put [0-9]* before the $"
    if "[" not in bare and fnmatch.fnmatchcase(path, bare):
        return "this key is a regular expression, so write .* for any text and . for one character"
    return ""


def _as_glob(glob: str, path: str) -> bool:
    return glob.count("/") == path.count("/") and fnmatch.fnmatchcase(path, glob)


def _as_pattern(text: str, value: str) -> bool:
    with contextlib.suppress(ValueError):
        return Pattern(text).matches_whole(value)
    return False
