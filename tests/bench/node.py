"""A node in private namespaces: real udevd, loop partitions, and the stand-in kubelet."""

import contextlib
import json
import shutil
import time
from pathlib import Path

from devherd.demo.kubelet import StandInKubelet
from tests.rigs.disks import Disk
from tests.rigs.machine import run
from tests.rigs.udevd import Udevd

KUBELET_ROOT = Path("/var/lib/kubelet")  # Other plugins have it built in.
DOMAIN = "example.com"
MOST_RESOURCES = 128  # A GPT has this many slots.
_DEADLINE = 300.0


class _Kubelet(StandInKubelet):
    def serve_registration(self):
        self.serving_since = time.monotonic()
        super().serve_registration()


class Node:
    def __init__(self, folder):
        self.folder = folder
        self.config = folder / "config.yaml"
        self.partitions = []
        self.kubelet = None
        self._parts = contextlib.ExitStack()
        run("mount", "-t", "tmpfs", "lib", "/var/lib")
        # A rule that ran `rm` would slow udevd's announcement, and so flatter every ratio to it.
        self.udevd = self._parts.enter_context(contextlib.closing(Udevd(removes_nodes=False)))
        self.udevd.start()
        self.disk = self._parts.enter_context(contextlib.closing(Disk(folder / "disk.img")))

    def close(self):
        self._parts.close()

    def set_partitions(self, count):
        while len(self.partitions) > count:
            unplug(self.partitions.pop())
        # The whole table first: udevd finds no label in one that is being written.
        numbers = range(len(self.partitions) + 1, count + 1)
        created = [self.disk.create(f"bench_{number}", number=number) for number in numbers]
        self.partitions += [each.plug() for each in created]
        self.udevd.settle()

    @contextlib.contextmanager
    def fresh_kubelet(self):
        shutil.rmtree(KUBELET_ROOT, ignore_errors=True)
        self.kubelet = _Kubelet(KUBELET_ROOT)
        self.kubelet.start()
        try:
            yield
        finally:
            self.kubelet.stop()

    def write_configs(self, **more):
        """A resource for each partition, in udev-manager's dialect and generic-device-plugin's."""
        devices = [
            {"name": f"part-{each.number}", "groups": [{"paths": [{"path": str(each.node)}]}]}
            for each in self.partitions
        ]
        configs = {
            "config": {"domain": DOMAIN, "partitions": [{"matcher": "^bench_(.*)"}], **more},
            "generic_config": {"domain": DOMAIN, "devices": devices},
        }
        for name, config in configs.items():
            (self.folder / f"{name}.yaml").write_text(json.dumps(config))
        return {name: self.folder / f"{name}.yaml" for name in configs}

    def offering(self):
        """The open connections whose list has a healthy device, by resource."""
        manager = self.kubelet.manager
        return {
            resource: connection
            for resource, devices in manager.devices.items()
            if any(devices.values()) and (connection := manager.connection(resource))
            if connection.lists
        }

    def ms_until(self, condition, since):
        """To the arrival of the list that made it true, as stamped by the thread that read it."""
        if not self.kubelet.wait_for(condition, _DEADLINE):
            raise TimeoutError(f"only these are offered: {sorted(self.offering())}")
        return (max(each.listed_at for each in self.kubelet.manager.connections) - since) * 1000

    def ms_until_offering(self, count, since):
        devices = self.kubelet.manager.devices
        # The first test is the cheap one: this runs at each list, on the cores under test.
        return self.ms_until(lambda: len(devices) >= count and len(self.offering()) == count, since)


def unplug(partition):
    partition.unplug()
    partition.node.unlink()  # As devtmpfs would.


def rest(seconds=0.15):
    """Between samples, so that the reports and saves after one do not fall into the next."""
    time.sleep(seconds)
