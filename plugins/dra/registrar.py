"""The handshake with the kubelet's plugin watcher."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from chassis.kubelet.tracing import traced
from protos import pluginregistration_pb2 as api
from protos.pluginregistration_pb2_grpc import (
    RegistrationServicer,
    add_RegistrationServicer_to_server,
)

_Verdict = Callable[[api.RegistrationStatus], None]


class _Registrar(RegistrationServicer):
    def __init__(self, info: api.PluginInfo, on_verdict: _Verdict) -> None:
        self._info = info
        self._on_verdict = on_verdict
        self._loop = asyncio.get_running_loop()
        self._log_context = contextvars.copy_context()

    def GetInfo(self, request: api.InfoRequest, context: grpc.ServicerContext) -> api.PluginInfo:
        with traced("Registration/GetInfo", "call received"):
            return self._info

    def NotifyRegistrationStatus(
        self, request: api.RegistrationStatus, context: grpc.ServicerContext
    ) -> api.RegistrationStatusResponse:
        with traced("Registration/NotifyRegistrationStatus", "call received"):
            self._loop.call_soon_threadsafe(self._on_verdict, request, context=self._log_context)
            return api.RegistrationStatusResponse()


@contextlib.asynccontextmanager
async def answering(
    socket: Path, info: api.PluginInfo, on_verdict: _Verdict
) -> AsyncIterator[None]:
    """In threads of its own: GetInfo has one second, whatever the loop is doing."""
    with ThreadPoolExecutor(max_workers=1, thread_name_prefix="registrar") as worker:
        server = grpc.server(worker)
        add_RegistrationServicer_to_server(_Registrar(info, on_verdict), server)
        server.add_insecure_port(f"unix:{socket}")
        server.start()
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                socket.unlink()
            # The grace lets the answer to a refusal out.
            await asyncio.to_thread(server.stop(grace=0.5).wait)
