"""Counting what the tree holds, to find leaks."""

import os
import re
from collections import Counter
from pathlib import Path

from chassis.names import SUPERVISORD
from chassis.state.file import MOST_SET_ASIDE
from tests.rigs.footprint import footprint
from tests.rigs.procfs import private_mib
from tests.rigs.waiting import wait_until

_MEMORY = "memory_kib"
_SET_ASIDE = "copies of one file set aside"
# Thread pools grow on demand, and a report may be written in the middle of a call.
_SLACK = {"threads": 4, "tasks": 2, _SET_ASIDE: MOST_SET_ASIDE, _MEMORY: 2048}
# Each process has at most one of these.
_BOUNDED = re.compile(r".*\.log\.1|inotify-\d+\.lock|supervisord\.report")


def take(world):
    """Numbers by owner and kind."""
    service, tree = world.service, world.service.process.pid
    stored = os.listdir(service.state_dir)
    set_aside = Counter(
        name.partition(".set-aside-")[0] for name in stored if ".set-aside-" in name
    )
    counts = {
        ("the tree", "processes"): len(
            Path(f"/proc/{tree}/task/{tree}/children").read_text().split()
        ),
        ("the tree", "runtime files"): sum(
            not _BOUNDED.fullmatch(path.name) and path.parent != service.runtime.start_notes
            for path in service.runtime.path.rglob("*")
        ),
        # Apart, or the first proof's, which are about to go, would hide a leak of other files.
        ("the tree", "start notes"): len(os.listdir(service.runtime.start_notes)),
        ("the tree", "state files"): len(stored) - set_aside.total(),
        ("the tree", _SET_ASIDE): max(set_aside.values(), default=0),
        ("the tree", "plugin sockets"): len(list(world.kubelet.plugin_directory.glob("devherd-*"))),
        ("the tree", "driver sockets"): len(world.watcher.sockets()),
        ("the tree", "CDI files"): len(os.listdir(service.cdi_dir)),
    }
    for name, pid in {SUPERVISORD: tree, **service.pids()}.items():
        held = {**footprint(pid), "tasks": service.tasks(name)}
        counts.update({(name, kind): number for kind, number in held.items()})
    return counts


def private_memory(world):
    """By process: what one more resource costs, once work has unshared some of its pages."""
    return {name: round(private_mib(pid), 1) for name, pid in world.service.pids().items()}


def check(world, first, warm):
    """Counts are held against the first census, and memory against one after the last kill.

    Returns each process's growth in memory.
    """
    before = {key: (warm if key[1] == _MEMORY else first)[key] for key in first}
    now = {}

    def leaks():
        now.update(take(world))
        return [
            f"{owner} went from {before.get((owner, kind), 0)} to {number} {kind}"
            for (owner, kind), number in now.items()
            if number > before.get((owner, kind), 0) + _SLACK.get(kind, 0)
        ]

    wait_until(lambda: not leaks(), lambda: f"leaks to drain: {'; '.join(leaks())}")
    return {owner: now[owner, kind] - before[owner, kind] for owner, kind in now if kind == _MEMORY}
