"""No history gives a disk both a volume and a pod, or two volumes, or loses a bound volume.

The cluster process runs at random moments, often on old news. The checks go by cells alone.
"""

import os
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from chassis.state import copies
from protos.bus_pb2 import Volumes
from tests.safety.property.history import History
from tests.safety.property.oracle import Violation, is_free
from tests.safety.property.test_histories import SEEDS
from tests.safety.property.volume_harness import VolumeHarness


def can_give_volumes(entry):
    is_plain = entry.together == "each" and not entry.extra and entry.can_have_shares
    return (is_plain and entry.section != "smarterDevices") or entry.section == "partitions"


class VolumeHistory(History):
    def __init__(self, seed, new_harness=VolumeHarness):
        super().__init__(seed, new_harness)
        self._oracle.check_all_is_offered = lambda offers: None  # Volumes have some of it.
        self._cells, self._bound = {}, set()  # by the volume's name
        self._move_to_volumes(0.7)

    def play(self):
        try:
            super().play()
        finally:
            self._devherd.close()

    def _move_to_volumes(self, chance):
        for index, entry in enumerate(entries := self._oracle.entries):
            if can_give_volumes(entry) and self._random.random() < chance:
                entries[index] = replace(entry, api="volume", shares=1, allows_overlap=False)

    def _edit_config(self):
        super()._edit_config()
        self._move_to_volumes(0.25)

    def _offers(self):
        return [each for each in super()._offers() if each.api != "volume"]

    def _check(self, *, is_settled):
        super()._check(is_settled=is_settled)
        random, volumes = self._random, self._devherd.volumes
        for _ in range(random.choice((0, 1, 2, 4))):
            self._round(hears_discovery=random.random() < 0.7, hears_api=random.random() < 0.7)
            if random.random() < 0.7:
                self._devherd.wait(0)
        if volumes.objects and random.random() < 0.3:
            name = random.choice(sorted(volumes.objects))
            if name not in self._bound:
                self._note("bind", name)
                volumes.bind(volumes.objects[name], "claim")
                self._bound.add(name)
            elif random.random() < 0.5:
                self._delete_volume(name)
        if random.random() < 0.1:
            self._note("the cluster process restarts")
            self._devherd.restart_cluster()
        self._check_volumes()

    def _delete_volume(self, name):
        self._note("the operator deletes", name)
        self._devherd.volumes.delete(self._devherd.volumes.objects[name])
        self._bound.discard(name)
        del self._cells[name]

    def _cells_at(self, path):
        node = os.path.realpath(path)
        return frozenset().union(*(d.cells for d in self._machine.devices if d.node == node))

    def _cells_of(self, volume):
        """Also while its path leads nowhere."""
        udev_link = volume["metadata"]["annotations"]["devherd/udev-link"]
        return self._cells_at(volume["spec"]["local"]["path"]) or self._cells_at(udev_link)

    def _round(self, **news):
        self._devherd.cluster_round(**news)
        writes, self._devherd.writes = self._devherd.writes, []
        for verb, volume in writes:
            self._note(verb, name := volume["metadata"]["name"])
            if name in self._bound:
                raise Violation("a bound volume is deleted", name)
            self._cells.pop(name, None)
            if verb == "create":
                self._cells[name] = self._cells_of(volume)
        self._check_volumes()
        return writes

    def _check_volumes(self):
        for name, volume in self._devherd.volumes.objects.items():
            now = self._cells_of(volume)
            cells = self._cells[name] = self._cells[name] or now
            if now and now != cells:
                raise Violation("a volume leads to other hardware", name)
            if any(cells & theirs for other, theirs in self._cells.items() if other != name):
                raise Violation("a disk has two volumes", name)
            for offer in (each for each in self._offers() if is_free(each, self._oracle.pods)):
                is_meant = offer.entry.allows_overlap and offer.entry.allows_host_use
                if offer.cells & now and not is_meant:
                    raise Violation("a volume's disk is Healthy", f"{name} and {offer}")
            for pod in self._oracle.pods:
                held = (each.device.cells for each in pod.holds if not each.is_common)
                is_meant = any(each.allows_overlap for each in pod.entries)
                if now & frozenset().union(*held) and not is_meant:
                    raise Violation("a pod has a volume's disk", f"{name} and {pod}")

    def _come_to_rest(self):
        for _ in range(8):
            self._devherd.wait(0.6)
            self._round()
        self._devherd.wait(0.6)
        if writes := self._round():
            raise Violation("it writes at rest", writes)
        for name, volume in self._devherd.volumes.objects.items():
            if self._cells_at(volume["spec"]["local"]["path"]) != self._cells_of(volume):
                raise Violation("a volume's path does not lead to its disk", name)

    def _clear(self):
        self._come_to_rest()
        self._start()
        self._devherd.wait(0)
        if writes := self._round() + self._round():
            raise Violation("a restart changes a volume", writes)
        super()._clear()
        for name in sorted(self._bound):
            self._delete_volume(name)
        self._come_to_rest()
        self._check_all_have_volumes()

    def _check_all_have_volumes(self):
        """At least the partitions that one entry alone reaches."""
        devices, entries = self._machine.devices, self._oracle.entries
        for partition in (each for each in devices if each.kind == "partition"):
            reaching = [
                (entry, device.cells)
                for entry in entries
                for device in devices
                if (entry.wants(device) or entry.extra) and device.cells & partition.cells
            ]
            (entry, cells), *_ = reaching or [(None, None)]
            is_due = (
                all(each == (entry, partition.cells) for each in reaching)
                and cells is not None
                and entry.api == "volume"
                and not (entry.excludes(partition) or cells & self._machine.host_cells)
                and sum(d.label == partition.label and d.cells != cells for d in devices) == 0
            )
            if is_due and cells not in self._cells.values():
                said = [u.problem for r in self._devherd.resources.values() for u in r.units]
                raise Violation("a free disk has no volume", f"{partition.node}: {said}")


@pytest.fixture(autouse=True)
def _state_is_its_own_copy(monkeypatch):
    monkeypatch.setattr(copies, "directories", [Path("/run/state")])


def play(seeds, new_harness=VolumeHarness):
    counts = Counter()
    for seed in seeds:
        (history := VolumeHistory(seed, new_harness)).play()
        counts += history.counts
    return counts


def test_every_history_keeps_volumes_and_pods_apart():
    counts = play(SEEDS[: len(SEEDS) // 4])
    assert all(counts[each] for each in ("create", "delete", "bind", "the operator deletes"))


class Hasty(VolumeHarness):
    def publish(self, topic, message):
        """Discovery is never told of a volume, and the cluster process does not wait for it."""
        asked = Volumes.FromString(message)
        for wanted in asked.wanted:
            wanted.is_reserved = True
        self._follower.hand_to = lambda scanner, now: None
        super().publish(topic, asked.SerializeToString())


def test_the_checks_notice_a_discovery_that_knows_no_volumes():
    """It breaks other promises too, and a history ends at the first."""

    def violation(seed):
        try:
            play([seed], Hasty)
        except Violation as found:
            return found.kind
        return ""

    assert any(re.search(r"a volume's disk|two volumes", violation(seed)) for seed in range(100))
