"""From smarter-device-manager's entries to a resource for each path that they match."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from discovery.config.patterns import Pattern
from discovery.hardware.devices import Device, FileKind, PathMatch
from discovery.hardware.footprints import members_at
from discovery.hardware.globs import search_glob
from discovery.hardware.view import Hardware, Needs
from discovery.kinds.smarter import KEY, jetson
from discovery.kinds.smarter.config import SmarterConfig, SmarterDevice
from discovery.kinds.smarter.names import PREFIX, name_of, names_matching, title_of
from discovery.rules.conditions import Condition
from discovery.rules.context import Context
from discovery.rules.rule import Proposal, Rule
from discovery.rules.shares import Shares
from discovery.rules.unit import Node, Unit

_DEV = "/dev"


def rules(config: SmarterConfig, context: Context) -> Iterator[Rule]:
    """Where entries match one path, the last counts: its registration replaced the others'."""
    entries = config.smarter_devices
    for position, entry in enumerate(entries, 1):
        later = [each.devicematch for each in entries[position:] if _is_wherever(each, entry)]
        if entry.devicematch in later:
            continue
        rule = _idle_rule(entry, context)
        ids = Shares("", range(entry.nummaxdevices))
        if not ids:
            yield rule
        elif entry.devicematch == jetson.KEYWORD:
            yield _for_jetson(rule, ids)
        else:
            overriding = [Pattern(each) for each in later if each != jetson.KEYWORD]
            yield _for_paths(rule, entry.devicematch, ids, overriding)


def _is_wherever(one: SmarterDevice, other: SmarterDevice) -> bool:
    """Whether `one` applies on every node where `other` does."""
    return one.node_selector.items() <= other.node_selector.items()


def _idle_rule(entry: SmarterDevice, context: Context) -> Rule:
    pattern, is_jetson = Pattern(entry.devicematch), entry.devicematch == jetson.KEYWORD
    found_in = Condition("devicematch", pattern.text, _paths_of, pattern.search, is_partial=True)
    return Rule(
        label=f"{KEY} '{entry.devicematch}'",
        title=jetson.TITLE if is_jetson else title_of(pattern.text),
        policy=context.policy(entry),
        evaluate=lambda _: (),
        could_give=lambda _: False,
        dialect="smarter-device-manager",
        selectors=[jetson.SELECTOR if is_jetson else (found_in,)],
        further_demands="its nummaxdevices is 0",
        # A container with only /dev/fuse or the like can start while its plugin is down.
        guard_starts=False,
    )


def _paths_of(device: Device) -> list[str]:
    paths = (device.node, *device.links)
    return [each.removeprefix(f"{_DEV}/") for each in paths if each.startswith(f"{_DEV}/")]


def _for_jetson(rule: Rule, ids: Sequence[str]) -> Rule:
    return replace(
        rule,
        evaluate=lambda hardware: jetson.proposals(hardware, ids),
        needs=jetson.NEEDS,
        could_give=jetson.could_give,
    )


def _for_paths(rule: Rule, pattern: str, ids: Sequence[str], overriding: list[Pattern]) -> Rule:
    glob, names = search_glob(_DEV, pattern), names_matching(pattern)

    def is_overridden(path: str) -> bool:
        return any(each.search(path) for each in overriding)

    def evaluate(hardware: Hardware) -> Iterator[Proposal]:
        for match in hardware.matches[glob]:
            path = match.path.removeprefix(f"{_DEV}/")
            # No container starts with a socket or a plain file among its devices.
            if match.kind is not FileKind.OTHER and not is_overridden(path):
                unit = _unit(name_of(path), ids, match, hardware)
                yield Proposal(PREFIX + unit.name, unit)

    def could_give(resource: str) -> bool:
        name = resource.removeprefix(PREFIX)
        if name == resource or not names.search(name):
            return False
        return "_" in name or not is_overridden(name)  # Without a _, the name is the path.

    return replace(
        rule,
        evaluate=evaluate,
        needs=Needs(globs=frozenset({glob}), handed_over=frozenset({glob})),
        could_give=could_give,
        further_demands="it is no device node or directory, or a later entry matches it too",
    )


def _unit(name: str, ids: Sequence[str], match: PathMatch, hardware: Hardware) -> Unit:
    """Two paths can have one name. As their units do too, the catalog never offers both."""
    is_unread = match.syspath and match.syspath not in hardware.devices
    return Unit(
        name=name,
        ids=ids,
        nodes=(Node(match.path, match.path, "rw"),),
        members=tuple(members_at(match, hardware.devices)),
        problem=f"{match.path} is not ready" if is_unread else "",
    )
