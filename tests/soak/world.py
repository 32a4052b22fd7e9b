"""The node under test, and what its kubelet should believe."""

import contextlib
import io
import os
import socket

from chassis.names import DISCOVERY
from devherd.demo.kubelet import Rejected
from tests.rigs import cdi
from tests.rigs.api_server import ApiServer
from tests.rigs.cgroups import Cgroup
from tests.rigs.disks import Disk
from tests.rigs.dra_node import DraNode
from tests.rigs.kubelet import Kubelet
from tests.rigs.plugin_watcher import PluginWatcher
from tests.rigs.service import Service, resource
from tests.rigs.sticks import Sticks
from tests.rigs.udevd import Udevd
from tests.rigs.volumes import Volume
from tests.rigs.waiting import wait_until
from tests.soak import volume_side
from tests.soak.collector import Collector
from tests.soak.dra_side import DraSide

_PARTITIONS_A_DISK = 4
EVICTING, THROUGH_CDI = "goat", "hen"
_STICK_KINDS = {"cow": {}, EVICTING: {"evictAfter": "100ms"}, THROUGH_CDI: {"cdi": True}}
_STICKS_A_KIND = 8


class Stick:
    def __init__(self, sticks, kind, number):
        self._sticks, self._name = sticks, f"{kind}{number}"
        self.resource, self.id = resource(kind), sticks.id_of(self._name)
        self.plug()

    def plug(self):
        self._sticks.plug(self._name)
        self.plugged = True

    def unplug(self):
        self._sticks.unplug(self._name)
        self.plugged = False

    @property
    def number(self):
        return os.stat(self._sticks.folder / self._name).st_rdev


def resource_of(device):
    if isinstance(device, Stick):
        return device.resource
    return resource(f"part-{device.label.removeprefix('db_')}")


class WholeKubelet(Kubelet):
    """Its plugin watcher stops and starts with it, and each start wipes the slices."""

    def __init__(self, root, api):
        super().__init__(root)
        self.watcher, self._api = PluginWatcher(root), api

    def start(self):
        super().start()
        self.watcher.close()  # A fault may start it while another has it stopped.
        self.watcher.start()
        self._api.wipe()

    def stop(self):
        self.watcher.close()
        super().stop()


class World:
    def __init__(self, stack, folder, chance):
        def owned(thing):
            return stack.enter_context(contextlib.closing(thing))

        self.chance = chance
        self.udevd = owned(Udevd())
        self.udevd.start()
        self.disks = [owned(Disk(folder / f"disk{number}.img")) for number in range(2)]
        self.partitions = [
            disk.create(f"db_{letter}{number}")
            for letter, disk in zip("ab", self.disks, strict=True)
            for number in range(_PARTITIONS_A_DISK)
        ]
        for partition in self.partitions:
            partition.plug()
        self.udevd.settle()  # It finds no label in a table that is being written.
        sticks = owned(Sticks(folder / "dev"))
        self.sticks = [Stick(sticks, k, n) for k in _STICK_KINDS for n in range(_STICKS_A_KIND)]
        self.api = owned(ApiServer(folder))
        self.kubelet = WholeKubelet(folder / "kubelet", self.api)
        self.watcher = self.kubelet.watcher
        self.kubelet.start()
        stack.callback(self.kubelet.stop)
        self.service = Service(folder / "devherd", self.kubelet.root)
        node = DraNode(self.service, self.kubelet, self.watcher, self.api)
        self.dra = DraSide(node, sticks, self.disks[0])
        self.volume_side = volume_side.VolumeSide(owned(Disk(folder / "volumes.img")), self.api)
        self.udevd.settle()
        self.rules = {
            "partitions": [{"matcher": "db_(.*)"}, self.dra.partition_rule],
            "resources": [
                *(sticks.rule(k, **keys) for k, keys in _STICK_KINDS.items()),
                self.dra.stick_rule,
                volume_side.RULE,
            ],
        }
        self.state_volume = owned(Volume(self.service.state_dir))
        self.collector = owned(Collector(self.service.output))
        self.cpu, self.freezer = (owned(Cgroup(folder, each)) for each in ("cpu", "freezer"))
        stack.callback(self._stop)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.doomed = set()  # the pids whose death is our doing
        self.struck = None  # the resource that the latest fault chose, if any

    def start(self):
        pipe = self.collector.writer
        options = {
            "wrapper": [*self.cpu.wrapper, *self.freezer.wrapper],
            "stdout": pipe,
            "stderr": pipe,
        }
        self.service.start("--listen", f"127.0.0.1:{self.port}", **options)

    def _stop(self):
        with contextlib.redirect_stdout(io.StringIO()):  # It prints the log, for pytest.
            self.service.may_crash = True  # `prove` has told of it.
            self.service.close()

    @property
    def truth(self):
        """Health by ID, by device-plugin resource."""
        truth = {}
        for stick in self.sticks:
            truth.setdefault(stick.resource, {})[stick.id] = stick.plugged
        for partition in self.partitions:
            truth[resource_of(partition)] = {partition.label.removeprefix("db_"): partition.plugged}
        return dict(sorted(truth.items()))

    def untruths(self):
        believed = ((name, self.kubelet.devices(name), ids) for name, ids in self.truth.items())
        return [f"{name} is {has}, not {true}" for name, has, true in believed if has != true]

    def account(self):
        status = self.service.status()
        says = status.problems + status.warnings if status else "nothing"
        return f"{self.untruths() or 'the lists are true'}; devherd says {says}"

    def wait_for_truth(self):
        wait_until(lambda: not self.untruths(), lambda: f"true lists: {self.account()}")

    def choose_resource(self):
        self.struck = self.chance.choice(list(self.truth))
        return self.struck

    def choose_device(self, among, *, plugged):
        """If none is in that state, one is brought into it."""
        device = self.chance.choice([each for each in among if each.plugged == plugged] or among)
        if device.plugged != plugged:
            self.toggle(device)
            wait_until(lambda: self.published() == self.truth, self.account)
        self.struck = resource_of(device)
        return device

    def published(self):
        resources = self.service.report(DISCOVERY).get("content", {}).get("resources", {})
        return {
            name: {i: not unit["problem"] for unit in each["units"] for i in unit["ids"]}
            for name, each in resources.items()
            if each["api"] == "device-plugin"
        }

    def devices_of(self, name):
        return [each for each in self.sticks + self.partitions if resource_of(each) == name]

    def toggle(self, device):
        (device.unplug if device.plugged else device.plug)()

    def doom(self, name):
        """The pid of a process that is about to die by our doing."""

        def fresh_pid():
            return (pid := self.service.pid(name)) not in self.doomed and pid

        self.doomed.add(pid := wait_until(fresh_pid, f"a process for {name}"))
        return pid

    def prove(self, names=()):
        """The next change arrives too, and each resource allocates the right device."""
        for name in names or [self.struck or self.choose_resource()]:
            self.wait_for_truth()
            self.toggle(self.chance.choice(self.devices_of(name)))
        self.struck = None
        self.wait_for_truth()
        self.service.wait_until_ready()
        for name, devices in self.truth.items():
            if any(devices.values()):
                self._allocate(name)
        self.dra.prove()
        self.volume_side.prove()
        for record in self.collector.take_records():
            died = record["message"] == "process exited" and record["pid"] not in self.doomed
            assert not died, f"a process died by itself: {record}"
            assert "traceback" not in record, f"an error was not handled: {record}"

    def prove_all(self):
        self.dra.change()
        self.prove(list(self.truth))
        assert self.service.http("/readyz")[0] == self.service.http("/metrics")[0] == 200
        assert self.service.cli("status").returncode == 0, self.account()

    def given_by_cdi(self, answer):
        """Device numbers; None if the container could not be created."""
        names = [each.name for each in answer.cdi_devices]
        with contextlib.suppress(cdi.Unresolvable):
            return list(cdi.device_numbers(self.service.cdi_dir, names).values()) if names else []

    def _allocate(self, name):
        def admitted():
            with contextlib.suppress(Rejected):  # It may be insisting against a former rival.
                return self.kubelet.admit("proof", name)

        pod = wait_until(admitted, lambda: f"{name} to allocate: {self.account()}", timeout=2)
        through_cdi = self.given_by_cdi(pod.answer)
        self.kubelet.delete_pod("proof")
        device = self.devices_of(name)[0]
        if name == resource(THROUGH_CDI):
            assert through_cdi == [each.number for each in self.sticks if each.id in pod.ids]
        elif isinstance(device, Stick):
            path = pod.answer.devices[0].host_path
            assert pod.ids[0].endswith(os.path.basename(path)), f"{pod.ids} is given as {path}"
        else:
            assert device.is_reached_by(pod.answer), f"{name} leads to other hardware"


@contextlib.contextmanager
def running_world(folder, config, chance):
    with contextlib.ExitStack() as stack:
        world = World(stack, folder, chance)
        world.service.configure(**{**world.rules, **config})
        world.start()
        world.wait_for_truth()
        world.dra.claim_partition()
        world.volume_side.bind()
        yield world
