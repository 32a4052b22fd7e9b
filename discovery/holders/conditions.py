"""Comparing the device numbers that a container started with to where its hardware is now."""

import enum
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chassis.state.starts import GivenNode
from chassis.text import some_of


class Condition(enum.StrEnum):
    FINE = "fine"
    FAILED = "failed"  # It has its device, which is Unhealthy.
    UNLISTED = "unlisted"  # It has its device, which no longer has that ID.
    GONE = "gone"
    MOVED = "moved"  # The device is present under another number or path.

    @property
    def is_stale(self) -> bool:
        return self not in (Condition.FINE, Condition.FAILED)


class Occupant(NamedTuple):
    """Whatever has a given node's number now."""

    is_the_same: bool
    title: str


@dataclass(frozen=True)
class HeldUnits:
    """The units that have a container's IDs now."""

    title: str  # for hardware without nodes
    nodes: tuple[GivenNode, ...]  # that a new pod may get in place of the container's
    host_paths: tuple[str, ...]
    why_unlisted: str
    have_left_the_node: bool  # It matters only if they have no device node to go by.
    failure: str


@dataclass(frozen=True)
class Finding:
    condition: Condition
    device: str
    what: str  # has become of it: the rest of a sentence
    taken_by: str = ""  # the other hardware that has its old number
    successors: tuple[str, ...] = ()  # the paths of the nodes that a restart may give
    has_lost_nodes: bool = False
    numbers: tuple[int, ...] = ()  # the dead ones, and then their successors'

    @property
    def calls_for_new_pod(self) -> bool:
        return self.condition is Condition.MOVED or bool(self.taken_by)


def compare(
    given: Sequence[GivenNode],
    units: HeldUnits,
    occupant_of: Callable[[GivenNode], Occupant | None],
) -> Finding:
    current = {node.key for node in units.nodes}
    occupants = {node: occupant_of(node) for node in given if node.key not in current}
    dead = {node: each for node, each in occupants.items() if not (each and each.is_the_same)}
    if dead:
        return _of_dead_nodes(dead, given, units)
    device = _titles(given) or units.title
    if units.have_left_the_node and not given:
        return Finding(Condition.GONE, device, "is gone", has_lost_nodes=True)
    if units.why_unlisted:
        return Finding(Condition.UNLISTED, device, f"has lost its ID: {units.why_unlisted}")
    if units.failure:
        return Finding(Condition.FAILED, device, f"has failed: {units.failure}")
    return Finding(Condition.FINE, device, "is back")


def _of_dead_nodes(
    dead: dict[GivenNode, Occupant | None], given: Sequence[GivenNode], units: HeldUnits
) -> Finding:
    had, lacking = {node.key for node in given}, {node.identity for node in dead}
    successors = [each for each in units.nodes if each.identity in lacking and each.key not in had]
    back = {node.identity for node in successors}
    moved = [node for node in dead if node.identity in back]
    taken = {node: each.title for node, each in dead.items() if each}
    taken_by = some_of(sorted(set(taken.values())))
    what = "is gone"
    if moved:
        what = f"is back as {_numbers(successors)}, but its container has {_numbers(moved)}"
    if taken:
        what += f"; the old number {_numbers(list(taken))} now belongs to {taken_by}"
    return Finding(
        Condition.MOVED if moved else Condition.GONE,
        _titles([*moved, *taken] if moved else list(dead)),
        what,
        taken_by,
        tuple(node.path for node in successors),
        has_lost_nodes=len(moved) < len(dead),
        numbers=tuple(node.number for node in (*dead, *successors)),
    )


def _titles(nodes: Sequence[GivenNode]) -> str:
    return some_of(sorted({node.title for node in nodes}))


def _numbers(nodes: Sequence[GivenNode]) -> str:
    return some_of([f"{os.major(node.number)}:{os.minor(node.number)}" for node in nodes])
