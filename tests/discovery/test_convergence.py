"""After any history the subscribers come to believe the truth, and no drive has two owners."""

import itertools
from dataclasses import dataclass, replace

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from chassis.bus.sequence import Follower, Journal
from discovery.catalog.holders import Holders
from discovery.catalog.memory import Memory
from discovery.config.loading import config_model
from discovery.hardware.inventory import Inventory
from discovery.hardware.view import Hardware
from discovery.output.bus import resource_message
from discovery.pipeline import Pipeline
from discovery.rules.ruleset import RuleSet
from protos.bus_pb2 import Resource
from tests.discovery.catalog.bench import after_restart
from tests.discovery.hardware.fake_udev import Drive, FakeUdev, syspath_of

CONFIG = config_model()(domain="example.com", partitions=[{"matcher": "db_(.*)"}])
RESOURCES = {f"example.com/part-{name}": name for name in "abc"}
SYSPATHS = [syspath_of(slot) for slot in range(1, 5)]
FORGET_AFTER = 20.0

drives = st.integers(0, 2)
labels = st.sampled_from(["db_a", "db_b", "db_c", "unmatched"])
# How a change reaches discovery.
fates = st.sampled_from(["promptly", "promptly", "not yet", "in an overflow", "never"])


@dataclass
class Pod:
    resource: str
    host_path: str  # names the drive


class Node(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now = 100.0
        self.udev = FakeUdev()
        self.drives = [Drive(f"uuid-{name}", f"db_{name}") for name in "abc"]
        self.followers = {resource: Follower() for resource in RESOURCES}
        self.cut_off = set()  # resources whose bus messages are being lost
        self.pods = []
        self.epochs = map(str, itertools.count())
        self.needs_periodic_scan = False

    @initialize()
    def boot(self):
        for syspath, drive in zip(SYSPATHS, self.drives[:2], strict=False):
            self.udev.plug(syspath, drive)
        self.start_discovery(Memory())
        self.admit_pod("example.com/part-a")

    def start_discovery(self, memory):
        self.udev.run_udevd()  # The first publication waits for it.
        self.udev.drop_events()
        self.rules = RuleSet.of(CONFIG)
        self.inventory = Inventory(self.udev, self.rules.needs.subsystems)
        self.pipeline = Pipeline(self.rules, memory, forget_after=FORGET_AFTER)
        self.journal = Journal(next(self.epochs))
        self.holders = self.candidates = None
        self.inventory.start_scan(counts_drift=False)
        self.turn()

    def turn(self, reads=1000):
        self.now += 0.01
        self.udev.deliver(self.inventory, self.now)
        budget = itertools.count(reads, -1)
        self.inventory.work(self.now, lambda: next(budget) > 0)
        changed = self.inventory.take_changes()
        changed = None if self.candidates is None else changed
        hardware, was = Hardware(self.inventory.devices, {}), self.pipeline.decision.listings
        now = self.pipeline.turn(hardware, changed, self.holders, self.now).listings
        self.candidates = self.rules.findings.candidates
        assert self.candidates == self.afresh(hardware)
        for name in sorted(each for each in {*was, *now} if was.get(each) != now.get(each)):
            listing = now.get(name)
            state = resource_message(name, listing) if listing else Resource(name=name)
            self.send(name, self.journal.record(name, state.SerializeToString()))
            if listing is None:
                self.journal.retire(name)

    def afresh(self, hardware):
        rules = RuleSet.of(CONFIG)
        return {
            resource: [replace(each, rule=self.rules.rules[0]) for each in candidates]
            for resource, candidates in rules.evaluate(hardware).candidates.items()
        }

    def send(self, resource, message):
        if message is not None and resource not in self.cut_off:
            self.followers[resource].receive(message)
        if resource not in self.pipeline.decision.listings:  # The keeper stops its plugin.
            self.followers[resource] = Follower()

    def on_offer(self, resource):
        units = Resource.FromString(self.followers[resource].state or b"").units
        return {unit.name: unit.nodes[0].host_path for unit in units if not unit.problem}

    def where(self, drive):
        return next((path for path, each in self.udev.plugged.items() if each is drive), None)

    def let_known(self, fate):
        if fate == "not yet":
            return
        self.udev.run_udevd()
        if fate != "promptly":
            self.udev.drop_events()
        if fate == "in an overflow":
            self.inventory.events_were_lost(self.now)
        self.needs_periodic_scan |= fate == "never"
        self.turn(reads=1 if fate == "in an overflow" else 1000)

    @rule(number=drives, syspath=st.sampled_from(SYSPATHS), label=st.none() | labels, fate=fates)
    def plug(self, number, syspath, label, fate):
        """Perhaps after a relabel elsewhere, and in place of whatever is there."""
        drive = self.drives[number]
        for taken in sorted({self.where(drive), syspath} & self.udev.plugged.keys()):
            self.udev.unplug(taken)
        drive.label = label or drive.label
        self.udev.plug(syspath, drive)
        self.let_known(fate)

    @rule(number=drives, fate=fates)
    def unplug(self, number, fate):
        if syspath := self.where(self.drives[number]):
            self.udev.unplug(syspath)
            self.let_known(fate)

    @rule(number=drives, label=labels, fate=fates)
    def relabel(self, number, label, fate):
        if syspath := self.where(self.drives[number]):
            self.drives[number].label = label
            self.udev.announce(syspath)
            self.let_known(fate)

    @rule(events=st.integers(1, 2), reads=st.integers(0, 2))
    def make_some_progress(self, events, reads):
        self.udev.run_udevd(events)
        self.turn(reads)

    @rule(seconds=st.sampled_from([0.3, 1.5, 6, FORGET_AFTER]))
    def let_time_pass_and_ask_the_kubelet(self, seconds):
        self.now += seconds
        pods = {pod.resource: {RESOURCES[pod.resource]: {"pod"}} for pod in self.pods}
        on_offer = {resource: set(self.on_offer(resource)) for resource in RESOURCES}
        self.holders = Holders(self.now, pods, on_offer)
        self.turn()

    @rule(cut_off=st.sets(st.sampled_from(sorted(RESOURCES))))
    def lose_bus_messages(self, cut_off):
        self.cut_off = cut_off
        for topic, heartbeat in self.journal.heartbeats():
            self.send(topic, heartbeat)
            if self.followers[topic].behind:
                self.send(topic, self.journal.latest(topic))

    @rule(resource=st.sampled_from(sorted(RESOURCES)))
    def admit_pod(self, resource):
        if all(pod.resource != resource for pod in self.pods):
            self.pods += [Pod(resource, path) for path in self.on_offer(resource).values()]

    @rule(resource=st.sampled_from(sorted(RESOURCES)))
    def delete_pod(self, resource):
        self.pods = [pod for pod in self.pods if pod.resource != resource]

    @rule()
    def restart_discovery(self):
        self.start_discovery(after_restart(self.pipeline.decision.memory, self.now))

    @invariant()
    def no_drive_has_or_could_get_two_owners(self):
        owners = {pod.resource: pod.host_path for pod in self.pods}
        for resource in RESOURCES.keys() - owners.keys():
            for path in self.on_offer(resource).values():
                owners[resource] = path
        assert len(set(owners.values())) == len(owners), owners

    @rule()
    def settle(self):
        self.udev.run_udevd()
        if self.needs_periodic_scan:
            self.inventory.start_scan(counts_drift=True)
            self.needs_periodic_scan = False
        for _ in range(4):
            self.lose_bus_messages(set())
            self.let_time_pass_and_ask_the_kubelet(1.5)
        assert self.inventory.complete
        assert self.inventory.devices == {path: self.udev.read(path) for path in self.udev.plugged}
        for resource, name in RESOURCES.items():
            self.check_belief(resource, name)

    def check_belief(self, resource, name):
        drives = [each for each in self.udev.plugged.values() if each.label == f"db_{name}"]
        paths = {f"/dev/disk/by-partuuid/{drive.uuid}" for drive in drives}
        offered = set(self.on_offer(resource).values())
        assert offered <= paths
        is_held = any(pod.resource == resource for pod in self.pods)
        is_contested = any(
            (pod.resource == resource) != (pod.host_path in paths) for pod in self.pods
        )
        if len(paths) == 1:
            assert offered == (set() if is_contested else paths)
        if paths or is_held:
            assert Resource.FromString(self.followers[resource].state).units[0].ids == [name]

    def teardown(self):
        self.settle()
        self.pods = []
        self.settle()


TestNode = Node.TestCase
TestNode.settings = settings(max_examples=150, stateful_step_count=30, report_multiple_bugs=False)
