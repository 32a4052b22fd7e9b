"""The loop of registrations: serve on fresh sockets, wait for any sign of loss, stop, again.

The driver never calls the kubelet. The kubelet finds the socket, also after a restart of its own,
and redials a connection that has dropped.
"""

import asyncio
import contextlib
import time
from collections import Counter

import grpc
from loguru import logger

from chassis.errors import UsageError
from chassis.files import connect_error
from chassis.kubelet.api import Loss
from chassis.kubelet.tracing import interceptors
from chassis.process.backoff import Backoff
from chassis.process.wakeup import Wakeup
from chassis.settings import Settings
from plugins.dra.registrar import answering
from plugins.dra.service import SERVED, Service
from plugins.dra.sockets import Sockets
from protos.pluginregistration_pb2 import PluginInfo, RegistrationStatus

# Before 1.36 the kubelet does not reliably retry a handshake that has failed.
_HANDSHAKE_PATIENCE = 10.0
_STABLE_AFTER = 5.0
_LOOK_AGAIN_AFTER = 1.0
# A starting kubelet may greet us this long before it opens its other socket.
_KUBELET_START_SPAN = 5.0
# These deadlock when their connection to a driver has idled for 30 minutes.
_KUBELETS_THAT_MUST_NOT_IDLE = ("v1.34.0", "v1.34.1")
_LONGEST_IDLE = 25 * 60.0
_WAITING = "waiting for the kubelet to register the driver"


class Registration:
    def __init__(self, driver: str, settings: Settings, service: Service, wakeup: Wakeup) -> None:
        self.disconnected = _WAITING  # why the kubelet cannot call us; empty if it can
        self.endpoint = ""
        self.counts: Counter[str] = Counter()  # by cause
        self.kubelet_release = ""  # such as v1.34.3, once known
        self._driver = driver
        self._settings = settings
        self._service = service
        self._wakeup = wakeup
        self._cause = "start"
        self._last_loss = ""
        self._refusal: str | None = None
        self._greeted_at: float | None = None  # Unix time, to compare with a file's

    @property
    def registered_at(self) -> float:
        """Unix time; 0 while the kubelet cannot call us."""
        return 0.0 if self.disconnected else self._greeted_at or 0.0

    async def stay_registered(self) -> None:
        retries = Backoff(first=0.5, cap=10.0, free=1)
        while True:
            started = time.monotonic()
            try:
                loss = await self._cycle()
            except (OSError, UsageError, RuntimeError) as error:  # gRPC's, for a failed bind
                why = getattr(error, "strerror", None) or error
                loss = Loss(
                    "serve_failed", f"cannot serve in {self._settings.plugin_registry}: {why}"
                )
            was_greeted = self._greeted_at is not None
            if was_greeted and (
                loss.cause == "socket_removed" or time.monotonic() - started > _STABLE_AFTER
            ):
                retries.reset()
            delay, self._cause, self._last_loss = retries.next_delay(), loss.cause, loss.reason
            self._set_disconnected(loss.reason)
            logger.warning(
                "registration lost" if was_greeted else "registration failed",
                cause=loss.cause,
                reason=loss.reason,
                retry_in=round(delay, 3),
            )
            await asyncio.sleep(delay)

    async def _cycle(self) -> Loss:
        self._refusal = self._greeted_at = None
        sockets = Sockets.fresh(self._settings.plugin_registry, self._driver)
        self.endpoint, self._service.last_used_at = sockets.service.name, time.monotonic()
        info = PluginInfo(
            type="DRAPlugin",
            name=self._driver,
            endpoint=str(sockets.service),
            supported_versions=SERVED,
        )
        server = grpc.aio.server(handlers=self._service.handlers(), interceptors=interceptors())
        server.add_insecure_port(f"unix:{sockets.service}")
        try:
            await server.start()
            async with answering(sockets.registration, info, self._on_verdict):
                loss = await self._serve(sockets)
                self._set_disconnected(loss.reason)
                return loss
        finally:
            # The grace lets answers out that are on their way. A health stream uses all of it.
            await asyncio.shield(server.stop(grace=0.1))

    def _on_verdict(self, verdict: RegistrationStatus) -> None:
        if verdict.plugin_registered:
            cause = self._cause if self._greeted_at is None else "kubelet_restarted"
            self._greeted_at, self._last_loss = time.time(), ""
            self.counts[cause] += 1
            logger.info("registered", cause=cause, endpoint=self.endpoint)
        else:
            self._refusal = verdict.error
        self._wakeup.notify()

    async def _serve(self, sockets: Sockets) -> Loss:
        unheard_since = time.monotonic()
        while True:
            if self._refusal is not None:
                return Loss("refused", f"the kubelet refused the driver: {self._refusal}")
            if not sockets.exist():
                return Loss("socket_removed", "a socket of ours was removed")
            if self._has_idled_too_long():
                return Loss("idle", "this kubelet would deadlock on an idle connection")
            is_down = isinstance(
                connect_error(self._settings.pod_resources_socket), ConnectionRefusedError
            )
            if is_down or self._is_known_to_this_kubelet():
                unheard_since = time.monotonic()
                self._set_disconnected("waiting for the kubelet (it is down)" if is_down else "")
            elif time.monotonic() - unheard_since > _HANDSHAKE_PATIENCE:
                advice = "check that it runs, and --kubelet-root"
                return Loss("no_handshake", f"the kubelet has not found our socket; {advice}")
            else:
                self._set_disconnected(self._last_loss or _WAITING)
            await self._wakeup.wait(_LOOK_AGAIN_AFTER)

    def _is_known_to_this_kubelet(self) -> bool:
        started_at = 0.0
        with contextlib.suppress(OSError):
            started_at = self._settings.pod_resources_socket.stat().st_mtime
        # A time in the future is from before the clock was set back, and tells nothing.
        return self._greeted_at is not None and not (
            self._greeted_at + _KUBELET_START_SPAN < started_at <= time.time()
        )

    def _has_idled_too_long(self) -> bool:
        idle = time.monotonic() - self._service.last_used_at
        return self.kubelet_release in _KUBELETS_THAT_MUST_NOT_IDLE and idle > _LONGEST_IDLE

    def _set_disconnected(self, reason: str) -> None:
        if reason != self.disconnected:
            self.disconnected = reason
            self._wakeup.notify()
