"""Hearing device events from the kernel and from udevd, and noticing when we no longer do."""

import asyncio
import contextlib
import errno
import os
import select
import socket
from collections.abc import Callable

import pyudev

from discovery.hardware.inventory import Uevent
from discovery.hardware.udev import CONTROL_SOCKET

# Enough to coalesce a burst, and few enough that the loop keeps turning in a storm.
_BATCH = 256


class EventsLost(Exception):
    """The monitors are open again, but everything must be scanned."""

    def __init__(self, cause: str, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause  # a metric label


class _Monitor:
    def __init__(self, context: pyudev.Context, source: str) -> None:
        self.from_udevd = source == "udev"
        # No filter: with one, poll() returns None for a dropped event as for an empty queue.
        # No buffer size either: libudev already asks for the largest.
        self.monitor = pyudev.Monitor.from_netlink(context, source)
        self.monitor.start()
        self.socket = socket.socket(fileno=os.dup(self.monitor.fileno()))
        self.address = self.socket.getsockname()
        # pyudev's own look at an empty queue costs ten times as much, and most are empty.
        self.readiness = select.poll()
        self.readiness.register(self.socket, select.POLLIN)


class UeventListener:
    def __init__(self, context: pyudev.Context, on_readable: Callable[[], None]) -> None:
        self._context = context
        self._on_readable = on_readable
        self._monitors: list[_Monitor] = []
        self._udevd_instance = _udevd_instance()
        self.failure = ""  # why there are no monitors
        self._open()

    def close(self) -> None:
        for each in self._monitors:
            asyncio.get_running_loop().remove_reader(each.socket)
            each.socket.close()
        self._monitors = []

    def drain(self) -> list[Uevent]:
        events = []
        for each in self._monitors:
            for _ in range(_BATCH):
                try:
                    device = each.monitor.poll(0) if each.readiness.poll(0) else None
                except OSError as error:
                    # pyudev hides the errno, and stays wedged: a new monitor is the clean way out.
                    code = each.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) or error.errno
                    self._open()
                    if code == errno.ENOBUFS:
                        raise EventsLost("overflow", "the event queue overflowed") from error
                    raise EventsLost("reconnect", f"the event monitor failed: {error}") from error
                if device is None:
                    break
                with contextlib.suppress(UnicodeDecodeError):
                    events.append(_event(device, each.from_udevd))
        return events

    def check(self) -> None:
        """Find the faults that make a monitor silent rather than fail."""
        if self.failure:
            self._open()
            if not self.failure:
                raise EventsLost("reconnect", "the event monitor is open again")
        elif (instance := _udevd_instance()) != self._udevd_instance:
            # libudev decides whether to listen to udevd when a monitor is made, and never again.
            self._udevd_instance = instance
            self._open()
            raise EventsLost("udevd_restarted", "udevd has started or stopped")
        elif any(each.socket.getsockname() != each.address for each in self._monitors):
            self._open()
            raise EventsLost("reconnect", "the event monitor was disconnected")

    def _open(self) -> None:
        self.close()
        try:
            for source in ("kernel", "udev"):
                self._monitors.append(_Monitor(self._context, source))
                asyncio.get_running_loop().add_reader(self._monitors[-1].socket, self._on_readable)
        except OSError as error:
            self.close()
            self.failure = str(error)
        else:
            self.failure = ""


def _event(device: pyudev.Device, from_udevd: bool) -> Uevent:
    action = device.action
    former = device.properties.get("DEVPATH_OLD") if action == "move" else None
    return Uevent(
        action=action,
        syspath=device.sys_path,
        subsystem=device.subsystem or "",
        sequence=device.sequence_number,
        from_udevd=from_udevd,
        former_syspath=f"/sys{former}" if former else "",
        has_node="DEVNAME" in device.properties,
        paths=_paths(device) if action == "add" else (),
    )


def _paths(device: pyudev.Device) -> tuple[str, ...]:
    """A name that is not UTF-8 must not cost us the event."""
    try:
        return tuple(filter(None, (device.device_node, *device.device_links)))
    except UnicodeDecodeError:
        return ()


def _udevd_instance() -> tuple[int, int] | None:
    try:
        status = os.stat(CONTROL_SOCKET)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
