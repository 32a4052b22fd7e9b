"""One registration: serve on a fresh socket, register, wait for any sign of loss, stop and join."""

import asyncio
import contextlib
import time

import grpc
from loguru import logger

from chassis.kubelet.api import API_VERSION, CHANNEL_OPTIONS, SERVER_OPTIONS, Loss
from chassis.kubelet.tracing import interceptors, traced
from chassis.process.wakeup import until_tick
from plugins.device.directory import PinnedFile, PluginDirectory
from plugins.device.rivals import DISPUTED, Patience, Rivals
from plugins.device.service import Service
from plugins.device.state import PluginState
from protos.deviceplugin_pb2 import RegisterRequest
from protos.deviceplugin_pb2_grpc import RegistrationStub, add_DevicePluginServicer_to_server

# For Register to be answered, and then again for the stream to open.
DEADLINE = 5.0
# For what no event announces, such as a file system mounted over the directory.
LOOK_AGAIN_AFTER = 2.0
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

    async def run(self, cause: str) -> Loss:
        self._directory.remove_dead_sockets()
        server = grpc.aio.server(options=SERVER_OPTIONS, interceptors=interceptors())
        add_DevicePluginServicer_to_server(self._service, server)
        try:
            server.add_insecure_port(f"unix:{self._socket}")
        except RuntimeError:
            return Loss("serve_failed", f"cannot bind a socket in {self._directory.path}")
        try:
            await server.start()
            return await self._register() or await self._serve(cause)
        finally:
            # With any grace, the open stream would be waited for in full.
            await asyncio.shield(server.stop(None))
            await self._state.wakeup.wait_for(lambda: not self._service.open_streams)

    async def _register(self) -> Loss | None:
        state = self._state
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
                    call = RegistrationStub(channel).Register(request, timeout=DEADLINE)
                    call.add_done_callback(lambda _: state.wakeup.notify())
                    await state.wakeup.wait_for(lambda: call.done() or self._directory_loss())
                    if not call.done():
                        raise ConnectionAbortedError
                    await call
            except ConnectionAbortedError:
                return self._directory_loss()
            except grpc.aio.AioRpcError as error:
                if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
                    return Loss("register_failed", f"Register was not answered in {DEADLINE:g} s")
                return Loss("register_failed", f"Register failed: {error.details()}")
        opened = await state.wakeup.wait_for(
            lambda: self._service.listed_at or self._connection_loss(), DEADLINE
        )
        if not opened:
            return Loss("no_stream", f"the kubelet opened no stream in {DEADLINE:g} s")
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
