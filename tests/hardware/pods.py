"""Stand-ins for pods, on a machine where udevd can be slow."""

import os
import stat
import sys

from tests.rigs.machine import run
from tests.rigs.waiting import wait_until

# What QEMU does with its nodes: join the group to a container, and open the function.
_VFIO_CLIENT = """
import fcntl, os, struct, sys
root, address = sys.argv[1:]
os.chroot(root)
container = os.open("/dev/vfio/vfio", os.O_RDWR)
(number,) = filter(str.isdigit, os.listdir("/dev/vfio"))
group = os.open(f"/dev/vfio/{number}", os.O_RDWR)
fcntl.ioctl(group, 0x3B68, struct.pack("i", container))
fcntl.ioctl(container, 0x3B66, 3)
device = fcntl.ioctl(group, 0x3B6A, bytearray(address.encode() + b"\\0"))
print(os.pread(device, 2, 7 << 40)[::-1].hex())  # The vendor, from its configuration space.
"""


def admit_with_link(kubelet, name, resource, link):
    """A pod whose host path has `link` in it. While udevd is late, the bare node is on offer."""

    def admitted():
        pod = kubelet.admit(name, resource)
        if link in pod.answer.devices[0].host_path:
            return pod
        kubelet.delete_pod(name)
        return None

    return wait_until(admitted, f"{resource} to be offered through {link}")


def vendor_through_vfio(answer, address, root):
    """Opens the function in a root that has nothing but the nodes of the answer."""
    for node in answer.devices:
        inside = root / node.container_path.lstrip("/")
        inside.parent.mkdir(parents=True, exist_ok=True)
        os.mknod(inside, stat.S_IFCHR | 0o600, os.stat(node.host_path).st_rdev)
    return run(sys.executable, "-c", _VFIO_CLIENT, root, address).strip()
