"""What the real kubelet needs for local PersistentVolumes with `volumeMode: Block`."""

import contextlib
import os
import stat
from pathlib import Path

from tests.rigs.api_volumes import local_volume
from tests.rigs.disks import new_loop_device, remove_loop_device
from tests.rigs.kubernetes import NODE, busybox
from tests.rigs.machine import run
from tests.rigs.waiting import wait_until

_CONTROL = Path("/dev/loop-control")


class KubeletLoops:
    """The kubelet holds each raw volume open with a loop device, which could outlast the cluster.

    So it gets ours: without the control node, losetup takes a free one that has a node. No Disk
    can be made or closed meanwhile.
    """

    def __init__(self, count):
        self._numbers = [new_loop_device() for _ in range(count)]
        for number in self._numbers:
            major, minor = map(int, Path(f"/sys/block/loop{number}/dev").read_text().split(":"))
            os.mknod(f"/dev/loop{number}", stat.S_IFBLK | 0o600, os.makedev(major, minor))
        self._hidden = _CONTROL.rename("/dev/hidden-loop-control")

    def attached(self):
        return [each for each in self._numbers if os.path.exists(f"/sys/block/loop{each}/loop")]

    def wait_until_free(self):
        wait_until(lambda: not self.attached(), "the kubelet to let go of its volumes", 60)

    def detach(self):
        """As a reboot does."""
        for number in self.attached():
            run("losetup", "--detach", f"/dev/loop{number}")
        self.wait_until_free()

    def close(self):
        self._hidden.rename(_CONTROL)
        self.detach()
        for number in self._numbers:
            remove_loop_device(number)


@contextlib.contextmanager
def pod_with_raw_volume(cluster, name, host_path, container_path):
    """It runs by then. The volume and the claim have its name."""
    common = {"volumeMode": "Block", "accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    claim = {"resources": {"requests": {"storage": "1Ki"}}, "volumeName": name}
    specs = {
        "PersistentVolume": local_volume(name, host_path, NODE)["spec"],
        "PersistentVolumeClaim": claim,
    }
    for kind, spec in specs.items():
        head = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}
        cluster.create(head | {"spec": common | spec})
    with contextlib.closing(KubeletLoops(1)) as loops:
        cluster.run_pod(
            name,
            {},
            containers=[
                busybox("main") | {"volumeDevices": [{"name": "raw", "devicePath": container_path}]}
            ],
            volumes=[{"name": "raw", "persistentVolumeClaim": {"claimName": name}}],
        )
        cluster.wait_running(name)
        yield
        cluster.delete_pods()
        loops.wait_until_free()
    cluster.kubectl("delete", "pvc,pv", "--all", "--wait=false")
