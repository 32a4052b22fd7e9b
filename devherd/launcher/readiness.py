"""Telling systemd when the kubelet may start. It rejects for good a pod whose device is late."""

import os
import socket
import time

from loguru import logger

from chassis.names import DISCOVERY, Api, process_name
from chassis.process.reports import DiscoveryReport, read_report
from chassis.settings import RuntimeDirectory
from chassis.text import some_of

# After the first scan. USB devices appear seconds into a boot, but a missing one must not keep
# the whole node down.
_PATIENCE = 10.0


class SystemdNotifier:
    def __init__(self, runtime: RuntimeDirectory) -> None:
        self._runtime = runtime
        self._address = os.environ.pop("NOTIFY_SOCKET", "")  # Not for the children.
        self._scanned_at: float | None = None
        self._logged: list[str] = []

    @property
    def is_awaited(self) -> bool:
        return bool(self._address)

    def notify_if_ready(self) -> None:
        if not (discovery := read_report(self._runtime, DISCOVERY).get("content")):
            return
        self._scanned_at = self._scanned_at or time.monotonic()
        if awaited := self._awaited(discovery):
            if time.monotonic() < self._scanned_at + _PATIENCE:
                self._log_waiting(awaited)
                return
            logger.warning(
                "letting the kubelet start, though pods may fail", lacking=some_of(awaited)
            )
        self._send_ready()

    def _log_waiting(self, awaited: list[str]) -> None:
        if awaited != self._logged:
            self._logged = awaited
            logger.info("keeping the kubelet waiting", lacking=some_of(awaited))

    def _send_ready(self) -> None:
        address, self._address = self._address, ""
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.sendto(b"READY=1", "\0" + address[1:] if address[0] == "@" else address)
        except OSError as error:
            logger.warning("cannot tell systemd that we are ready", socket=address, reason=error)
        else:
            logger.info("told systemd that we are ready")

    def _awaited(self, discovery: DiscoveryReport) -> list[str]:
        """Plugins that are not yet watching for the kubelet, and devices that pods hold."""
        awaited: list[str] = []
        for name, published in discovery["resources"].items():
            # Other pods wait, and the API server may need the kubelet.
            if published["api"] != Api.DEVICE_PLUGIN:
                continue
            plugin = read_report(self._runtime, process_name(name)).get("content", {})
            if plugin.get("sequence", 0) < published["sequence"]:
                awaited.append(f"the plugin of {name}")
            lacking = (u for u in published["units"] if u["problem"] and u["holders"])
            awaited += [f"'{unit['name']}' of {name}" for unit in lacking]
        return awaited + discovery["undecided"]
