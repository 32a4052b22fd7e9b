"""Ways to make a discovery process that the test started lose device events."""

import contextlib
import ctypes
import os
import socket
import struct
from pathlib import Path

from tests.rigs import machine
from tests.rigs.hangs import frozen
from tests.rigs.procfs import pidfd_of

KERNEL, UDEVD = 1, 2  # netlink groups
# Wrappers for `Service.start`.
DEAF_TO_UDEVD = ("unshare", "--net")
DEAF_TO_EVERYTHING = ("unshare", "--user", "--map-root-user", "--net")

_PIDFD_GETFD = 438
_SOL_NETLINK, _NETLINK_DROP_MEMBERSHIP, _NETLINK_KOBJECT_UEVENT = 270, 2, 15
_NLMSG_MIN_TYPE, _NLM_F_REQUEST = 0x10, 1


@contextlib.contextmanager
def monitors_of(pid):
    """The process's own uevent sockets, by the group that each listens to."""
    libc = ctypes.CDLL(None, use_errno=True)
    with contextlib.ExitStack() as stack:
        pidfd = pidfd_of(pid)
        stack.callback(os.close, pidfd)
        monitors = {}
        for number in os.listdir(f"/proc/{pid}/fd"):
            if (copy := libc.syscall(_PIDFD_GETFD, pidfd, int(number), 0)) < 0:
                continue  # It has been closed meanwhile.
            try:
                each = stack.enter_context(socket.socket(fileno=copy))
            except OSError:
                os.close(copy)
                continue
            if (each.family, each.proto) == (socket.AF_NETLINK, _NETLINK_KOBJECT_UEVENT):
                monitors[each.getsockname()[1]] = each
        yield monitors


def groups_heard_by(pid):
    with monitors_of(pid) as monitors:
        return set(monitors) - {0}


def close_monitor(pid, group):
    """It falls silent, with no error."""
    with monitors_of(pid) as monitors:
        monitors[group].setsockopt(_SOL_NETLINK, _NETLINK_DROP_MEMBERSHIP, group)


@contextlib.contextmanager
def overflowing(pid, udevd):
    """The events of whatever happens inside are dropped, and the process then gets ENOBUFS."""
    assert machine.is_private
    with frozen(pid):
        with monitors_of(pid) as monitors:
            for each in monitors.values():
                each.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 0)
        for _ in range(20):  # A link's events stay in its network namespace.
            Path("/sys/class/net/lo/uevent").write_text("change")
        udevd.settle()
        yield
        udevd.settle()


@contextlib.contextmanager
def losing_events(pid, udevd):
    """The events of whatever happens inside vanish, and nothing tells the process so."""
    with frozen(pid), monitors_of(pid) as monitors:
        yield
        udevd.settle()
        for each in monitors.values():
            with contextlib.suppress(BlockingIOError):
                while True:
                    each.recv(1, socket.MSG_DONTWAIT)


def storm(syspath, count):
    """`change` events that the kernel sends to our network namespace alone.

    Those made through a block device's `uevent` file would reach the whole machine.
    """
    assert machine.is_private
    devpath = str(syspath).removeprefix("/sys")
    fields = [
        f"change@{devpath}",
        "ACTION=change",
        f"DEVPATH={devpath}",
        f"SUBSYSTEM={(syspath / 'subsystem').resolve().name}",
        *(syspath / "uevent").read_text().splitlines(),
    ]
    body = "".join(f"{field}\0" for field in fields).encode()
    message = struct.pack("IHH8x", 16 + len(body), _NLMSG_MIN_TYPE, _NLM_F_REQUEST) + body
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_KOBJECT_UEVENT) as kernel:
        for _ in range(count):
            kernel.sendto(message, (0, 0))
