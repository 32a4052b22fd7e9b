"""Container paths and variables that two units both set. The kubelet silently drops one."""

from collections.abc import Iterable
from typing import NamedTuple

from chassis.text import some_of
from discovery.rules.rule import Candidate
from discovery.rules.unit import Notice


class Collisions(NamedTuple):
    notes: set[Notice]  # No warnings: nothing is amiss until one container asks for both.
    contested_paths: dict[str, set[str]]  # by resource: those that another resource wants too


def collisions(candidates: Iterable[Candidate]) -> Collisions:
    uses: dict[str, list[tuple[Candidate, str]]] = {}
    for candidate in candidates:
        unit = candidate.unit
        settings = [(node.container_path, node.host_path) for node in unit.nodes]
        settings += [(mount.container_path, mount.host_path) for mount in unit.mounts]
        settings += [(f"${name}", value) for name, value in unit.env.items()]
        for what, value in settings:
            uses.setdefault(what, []).append((candidate, value))
    found = Collisions(set(), {})
    for what, users in uses.items():
        if len(users) == 1 or len({value for _, value in users}) == 1:
            continue
        resources = sorted({candidate.resource for candidate, _ in users})
        is_path = not what.startswith("$")
        for resource in resources if is_path and len(resources) > 1 else ():
            found.contested_paths.setdefault(resource, set()).add(what)
        if not any(candidate.rule.yields_to_others for candidate, _ in users):
            continue  # It is common in the other tools' configs, and no device is lost.
        if len(resources) > 1:
            result = f"finds each at {what}-NAME" if is_path else "gets only one"
            detail = f"{some_of(resources)} set {what}; a container with several {result}"
            found.notes.add(Notice("resources collide", detail))
        elif is_path:  # Within a resource, a variable lists all the values.
            detail = f"a container with several finds them at {what}, {what}-2 and so on"
            found.notes.add(Notice("devices have one container path", detail, resources[0]))
    return found
