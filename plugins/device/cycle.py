"""One registration: serve on a fresh socket, register, wait for any sign of loss, stop and join."""

import asyncio
import contextlib
import time

import grpc
from loguru import logger

from chassis.kubelet.api import API_VERSION, CHANNEL_OPTIONS, SERVER_OPTIONS, Loss
from chassis.kubelet.tracing import interceptors, traced
from chassis.process.wakeup import until_tick
from plugins.device.directory import PluginDirectory
from plugins.device.kubelet import LOOK_AGAIN_AFTER, PinnedFile, RegistrationQueue
from plugins.device.rivals import DISPUTED, Patience, Rivals
from plugins.device.service import Service
from plugins.device.state import DEADLINE, PluginState
from protos.deviceplugin_pb2 import RegisterRequest
from protos.deviceplugin_pb2_grpc import RegistrationStub, add_DevicePluginServicer_to_server

_LONGEST_DEADLINE = 20.0
_LOOK_AGAIN_SOON = 0.1


class Cycle:
    def __init__(
        self,
        state: PluginState,
        directory: PluginDirectory,
        kubelet: PinnedFile,
        patience: Patience,
    ) -> None:
        self._state = state
        self._directory = directory
        self._kubelet = kubelet
        self._service = Service(state)
        self._socket = directory.fresh_socket()
        self._rivals = Rivals(state, directory, self._service, self._socket, patience)
        self.connected_at: float | None = None

    async def run(self, cause: str, queue: RegistrationQueue) -> Loss:
        async with contextlib.AsyncExitStack() as serving:
            async with queue.turn(self._state.resource):
                started = time.monotonic()
                loss = await self._start_server(serving) or await self._register()
                # We may be the slow one, and a deadline that we keep missing only adds work.
                took = time.monotonic() - started
                self._state.deadline = min(max(2 * took, DEADLINE), _LONGEST_DEADLINE)
            return loss or await self._serve(cause)

    async def _start_server(self, serving: contextlib.AsyncExitStack) -> Loss | None:
        if self._kubelet.replaced():  # while we waited for our turn
            return self._directory_loss()
        self._directory.remove_dead_sockets()
        server = grpc.aio.server(options=SERVER_OPTIONS, interceptors=interceptors())
        add_DevicePluginServicer_to_server(self._service, server)
        try:
            server.add_insecure_port(f"unix:{self._socket}")
        except RuntimeError:
            return Loss("serve_failed", f"cannot bind a socket in {self._directory.path}")
        serving.push_async_callback(self._stop_server, server)
        await server.start()
        return None

    async def _stop_server(self, server: grpc.aio.Server) -> None:
        # With any grace, the open stream would be waited for in full.
        await asyncio.shield(server.stop(None))
        await self._state.wakeup.wait_for(lambda: not self._service.open_streams)

    async def _register(self) -> Loss | None:
        state, deadline = self._state, round(self._state.deadline)
        state.endpoint = self._socket.name
        request = RegisterRequest(
            version=API_VERSION,
            endpoint=self._socket.name,
            resource_name=state.resource,
            options=self._service.options,
        )
        target = f"unix:{self._directory.kubelet_socket}"
        async with grpc.aio.insecure_channel(target, CHANNEL_OPTIONS) as channel:
            try:
                with traced("Registration/Register"):
                    call = RegistrationStub(channel).Register(request, timeout=deadline)
                    call.add_done_callback(lambda _: state.wakeup.notify())
                    await state.wakeup.wait_for(lambda: call.done() or self._directory_loss())
                    if not call.done():
                        raise ConnectionAbortedError
                    await call
            except ConnectionAbortedError:
                return self._directory_loss()
            except grpc.aio.AioRpcError as error:
                if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
                    return Loss("register_failed", f"Register was not answered in {deadline} s")
                return Loss("register_failed", f"Register failed: {error.details()}")
        opened = await state.wakeup.wait_for(
            lambda: self._service.listed_at or self._connection_loss(), deadline
        )
        if not opened:
            return Loss("no_stream", f"the kubelet opened no stream in {deadline} s")
        return self._connection_loss()

    async def _serve(self, cause: str) -> Loss:
        state = self._state
        self.connected_at = time.monotonic()
        state.registrations[cause] += 1
        logger.info("registered", resource=state.resource, cause=cause, endpoint=state.endpoint)
        while not (loss := self._connection_loss() or self._rivals.loss()):
            state.set_disconnected(DISPUTED if self._rivals.disputed else "")
            is_unsettled = self._rivals.unsettled
            await state.wakeup.wait(
                _LOOK_AGAIN_SOON if is_unsettled else until_tick(LOOK_AGAIN_AFTER)
            )
        return loss

    def _directory_loss(self) -> Loss | None:
        if self._kubelet.replaced():
            return Loss("kubelet_restarted", "kubelet.sock was removed or replaced")
        with contextlib.suppress(OSError):
            if self._socket.is_socket():
                return None
        return Loss("socket_removed", "our socket was removed")

    def _connection_loss(self) -> Loss | None:
        if self._service.stream_end:  # The kubelet never redials.
            return Loss("stream_ended", self._service.stream_end)
        if self._service.options.pre_start_required != self._state.offer.resource.guard_starts:
            return Loss("options_changed", "the kubelet reads our options only when we register")
        return self._directory_loss()
