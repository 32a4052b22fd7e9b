"""Readings of disks and partitions, and discovery's logic from those to the bus."""

from pathlib import Path

from chassis.bus.publisher import Publisher
from chassis.bus.sequence import Journal
from discovery.catalog.catalog import Catalog
from discovery.catalog.entries import Memory
from discovery.config.schema import Config
from discovery.hardware.devices import Device, FileKind, PathMatch
from discovery.model import Hardware
from discovery.publishing import Announcer, Company
from discovery.rules.ruleset import RuleSet

FORGET_AFTER = 20.0


def disk(name):
    return Device(f"/sys/devices/block/{name}", "block", name, "disk", node=f"/dev/{name}")


def partition(disk_name, number, label, uuid=None):
    name = f"{disk_name}{number}"
    return Device(
        f"/sys/devices/block/{disk_name}/{name}",
        "block",
        name,
        "partition",
        node=f"/dev/{name}",
        function=f"part{number}",
        whole=disk(disk_name),
        properties={
            "ID_PART_ENTRY_NAME": label,
            "ID_PART_ENTRY_UUID": uuid or name,
            "PARTN": str(number),
        },
    )


def match_of(device):
    return PathMatch(device.node, device.node, FileKind.NODE, syspath=device.syspath)


def rules_of(config):
    return RuleSet(Config.model_validate({"domain": "example.com", **config}))


class Bus(Publisher):
    """With no socket."""

    def __init__(self):
        self.journal, self._path = Journal("epoch"), Path()
        self.topics = []

    def publish(self, topic, state):
        self.topics.append(topic)
        self.journal.record(topic, state)


class Pipeline:
    """Each glob is a node's path, which matches from when its device is first plugged."""

    def __init__(self, config):
        self.rules = rules_of(config)
        self.hardware = Hardware({}, dict.fromkeys(self.rules.needs.globs, ()))
        self.catalog = Catalog(self.rules.rules, Memory(), forget_after=FORGET_AFTER)
        self.bus = Bus()
        self.holders = None
        self.now = 100.0
        self._announcer = Announcer(self.bus)
        self._turn(None)

    def change(self, *, plugged=(), unplugged=()):
        changed = {device.syspath for device in (*plugged, *unplugged)}
        for device in unplugged:
            self.hardware.devices.pop(device.syspath, None)
        for device in plugged:
            self.hardware.devices[device.syspath] = device
            if self.hardware.matches.get(device.node) == ():
                self.hardware.matches[device.node] = (match_of(device),)
                changed.add(device.node)
        return self._turn(changed)

    def _turn(self, changed):
        self.now += 0.01
        findings = self.rules.evaluate(self.hardware, changed)
        touched, findings.changed = findings.changed, set()
        relisted = self.catalog.update(findings.candidates, self.holders, self.now, (), touched)
        self._announcer.announce(self.catalog.listings, relisted, Company((), ""))
        return relisted
