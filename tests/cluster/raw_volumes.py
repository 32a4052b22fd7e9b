"""Local PersistentVolumes with `volumeMode: Block`."""

import fcntl
import os
import stat
from pathlib import Path

from tests.rigs.disks import _LOOP_CTL_REMOVE, _new_loop_device, _unless_busy
from tests.rigs.kubernetes import NODE, busybox
from tests.rigs.machine import run
from tests.rigs.waiting import wait_until

_CONTROL = Path("/dev/loop-control")


class RawVolume:
    """The kubelet holds it open with a loop device, which could outlast the cluster.

    So it gets one of ours: without the control node, losetup takes a free one that has a node.
    """

    def __init__(self, cluster):
        self._cluster = cluster
        self._number = _new_loop_device()
        self._node = Path(f"/dev/loop{self._number}")
        self._syspath = Path("/sys/block", self._node.name)
        major, minor = map(int, (self._syspath / "dev").read_text().split(":"))
        os.mknod(self._node, stat.S_IFBLK | 0o600, os.makedev(major, minor))

    def run_pod(self, name, host_path, container_path):
        """Returns once it runs. The volume and the claim have its name."""
        size = {"storage": "1Ki"}
        common = {"volumeMode": "Block", "accessModes": ["ReadWriteOnce"], "storageClassName": ""}
        here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}
        specs = {
            "PersistentVolume": {
                "capacity": size,
                "local": {"path": str(host_path)},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
            },
            "PersistentVolumeClaim": {"resources": {"requests": size}, "volumeName": name},
        }
        for kind, spec in specs.items():
            head = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}
            self._cluster.create(head | {"spec": common | spec})
        devices = [{"name": "raw", "devicePath": container_path}]
        hidden = _CONTROL.rename("/dev/hidden-loop-control")
        try:
            self._cluster.run_pod(
                name,
                {},
                containers=[busybox("main") | {"volumeDevices": devices}],
                volumes=[{"name": "raw", "persistentVolumeClaim": {"claimName": name}}],
            )
            self._cluster.wait_running(name)
        finally:
            hidden.rename(_CONTROL)

    def close(self):
        try:
            self._cluster.delete_pods()
            wait_until(lambda: not self._is_attached(), "the kubelet to let go of the volume")
        finally:
            if self._is_attached():
                run("losetup", "--detach", self._node)
            with _CONTROL.open("rb") as control:
                wait_until(
                    lambda: _unless_busy(
                        lambda: fcntl.ioctl(control, _LOOP_CTL_REMOVE, self._number)
                    ),
                    f"{self._node} to be closed",
                )
            self._node.unlink()
        self._cluster.kubectl("delete", "pvc,pv", "--all", "--wait=false")

    def _is_attached(self):
        return (self._syspath / "loop").exists()
