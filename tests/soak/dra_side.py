"""The node's DRA resources, and what the cluster and the runtime should find of them."""

import itertools

from protos.drahealth_pb2 import HEALTHY
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

_KIND = "pig"
# They take turns, since the driver holds back one that fails often.
_STICKS = 24


class DraSide:
    def __init__(self, node, sticks, disk):
        self.node = node
        self.partition = disk.plug("claimed_disk")  # A claim holds it throughout.
        self.stick_rule = sticks.rule(_KIND, api="dra")
        self.partition_rule = {"matcher": "claimed_(.*)", "api": "dra"}
        self._sticks = sticks
        self._names = [f"{_KIND}{number}" for number in range(_STICKS)]
        self._turns = itertools.cycle(self._names)
        for name in self._names:
            sticks.plug(name)
        self._absent = next(self._turns)
        sticks.unplug(self._absent)

    def claim_partition(self):
        [device] = wait_until(lambda: self._offered("part-disk"), "the disk's slice").values()
        self._answer = self.node.prepare(self.node.claim("holder", device))
        # Or the first census would lack a file that every later one has.
        wait_until((self.node.service.state_dir / "holders.json").exists, "the holder's record")

    def change(self):
        """One stick returns, and the next one leaves."""
        self._sticks.plug(self._absent)
        self._absent = next(self._turns)
        self._sticks.unplug(self._absent)

    def untruths(self):
        plugged = {self._sticks.id_of(name) for name in self._names if name != self._absent}
        offered, drivers = self._offered(_KIND), list(self.node.watcher.drivers)
        reports = drivers[-1].health.reports if drivers else []
        told = {name for name, d in reports[-1].items() if d.health == HEALTHY} if reports else ()
        given = list((self.node.container(self._answer) or {}).values())
        wanted = [self.partition.device_number] if self.partition.plugged else []
        truths = {
            f"the slices are wrong about {plugged ^ offered.keys()}": plugged == offered.keys(),
            f"{len(drivers)} drivers are registered": len(drivers) == 1,
            "the health report is behind": all(name in told for name in offered.values()),
            f"the claim leads to {given}, not {wanted}": given == wanted,
        }
        return [untruth for untruth, holds in truths.items() if not holds]

    def is_true(self):
        return not self.untruths()

    def free_device(self):
        return min(wait_until(lambda: self._offered(_KIND), "slices").values())

    def prove(self):
        """All is true, and a new claim gets the right device."""
        drivers = self.node.watcher.drivers
        wait_until(lambda: any(each.is_alive() for each in list(drivers)), "a living driver")
        wait_until(self.is_true, lambda: f"the DRA side: {self.untruths()}")
        name = next(each for each in self._names if each != self._absent)
        device = wait_until(lambda: self._offered(_KIND), "slices")[self._sticks.id_of(name)]
        claim = self.node.claim("proof", device)
        self.node.wait_for_container(self.node.prepare(claim), self._sticks.folder / name)
        self.node.unprepare(claim)
        assert not self.node.api.invalid, self.node.api.invalid

    def _offered(self, name):
        """Device names by unit."""
        pool = (self.node.pool() or {}).items()
        return {each["unit"]: device for device, each in pool if each["resource"] == resource(name)}
