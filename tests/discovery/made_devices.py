"""Readings of disks and partitions, and discovery's logic from those to the bus."""

from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from chassis.bus.publisher import Publisher
from chassis.bus.sequence import Journal
from discovery.catalog.memory import Memory
from discovery.config.loading import config_model
from discovery.hardware.devices import Device, FileKind, PathMatch
from discovery.hardware.view import Hardware
from discovery.output.bus import Announcer
from discovery.pipeline import Pipeline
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


def rules_of(config, changed=lambda rule: rule):
    """With each rule as `changed` returns it."""
    made = RuleSet.of(config_model().model_validate({"domain": "example.com", **config}))
    return RuleSet(list(map(changed, made.rules)), made.dra_driver)


class Bus(Publisher):
    """With no socket."""

    def __init__(self):
        self.journal, self._path = Journal("epoch"), Path()
        self.topics = []

    def publish(self, topic, state):
        self.topics.append(topic)
        self.journal.record(topic, state)


class Node:
    """A node's path matches from when its device is first plugged."""

    def __init__(self, config):
        self.shown = []  # for each evaluation of a rule, the names of its devices
        self.rules = rules_of(config, self._watched)
        self.hardware = Hardware({}, dict.fromkeys(self.rules.needs.globs, ()))
        self.bus = Bus()
        self.holders = None
        self.now = 100.0
        self._pipeline = Pipeline(self.rules, Memory(), forget_after=FORGET_AFTER)
        self._announcer = Announcer(self.bus)
        self._turn(None)

    def _watched(self, rule):
        def evaluate(hardware):
            self.shown.append([device.name for device in hardware.devices.values()])
            return rule.evaluate(hardware)

        return replace(rule, evaluate=evaluate)

    def change(self, *, plugged=(), unplugged=()):
        changed = {device.syspath for device in (*plugged, *unplugged)}
        for device in unplugged:
            self.hardware.devices.pop(device.syspath, None)
        for device in plugged:
            self.hardware.devices[device.syspath] = device
            for glob, matches in self.hardware.matches.items():
                if fnmatchcase(device.node, glob) and match_of(device) not in matches:
                    self.hardware.matches[glob] = (*matches, match_of(device))
                    changed.add(glob)
        self._turn(changed)

    def _turn(self, changed):
        self.now += 0.01
        self.decision = self._pipeline.turn(self.hardware, changed, self.holders, self.now)
        self._announcer.announce(self.decision)
