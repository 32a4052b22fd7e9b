"""The five RPCs, for the length of one registration."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from typing import Any

import grpc
from loguru import logger

from plugins.device.starts import check_start
from plugins.device.state import PluginState
from plugins.device.steering import last_allocation, note_allocation
from plugins.hand_over import Refusal
from protos import deviceplugin_pb2 as api
from protos.deviceplugin_pb2_grpc import DevicePluginServicer


class Service(DevicePluginServicer):
    def __init__(self, state: PluginState) -> None:
        self._state = state
        self.options = api.DevicePluginOptions(
            pre_start_required=state.offer.resource.guard_starts,
            get_preferred_allocation_available=True,
        )
        self.open_streams = 0
        self.listed: api.ListAndWatchResponse | None = None
        self.listed_at: float | None = None
        self.stream_end = ""  # why a stream ended, once one has

    async def GetDevicePluginOptions(
        self, request: api.Empty, context: grpc.aio.ServicerContext[Any, Any]
    ) -> api.DevicePluginOptions:
        return self.options

    # The stubs expect a generator, but only `write` shows us why a send failed.
    async def ListAndWatch(  # type: ignore[override]
        self, request: api.Empty, context: grpc.aio.ServicerContext[Any, Any]
    ) -> None:
        state = self._state
        sent, sending = None, False
        list_again = state.offer.resource.list_again
        self.open_streams += 1
        try:
            while True:
                # This connection is about to end, and a pod admitted through it would fail.
                while self.options.pre_start_required != state.offer.resource.guard_starts:
                    await state.wakeup.wait()
                # The kubelet rewrites its checkpoint for every list, so send only changes.
                is_asked_for = list_again != (list_again := state.offer.resource.list_again)
                if is_asked_for or (
                    sent is not state.offer.listing and sent != state.offer.listing
                ):
                    sent, sending = state.offer.listing, True
                    await context.write(sent)
                    sending = False
                    self.listed, self.listed_at = sent, time.monotonic()
                    state.wakeup.notify()
                else:
                    sent = state.offer.listing
                    await state.wakeup.wait()
        except asyncio.CancelledError:
            # A write that is cut off either raises or is cancelled, whichever gRPC gets to first.
            during = "sending the list failed: " if sending else ""
            self.stream_end = f"{during}the kubelet closed the stream"
            raise
        except Exception as error:  # gRPC's errors for a failed write share no public base.
            self.stream_end = f"sending the list failed: {type(error).__name__}: {error}"
        finally:
            self.open_streams -= 1
            state.wakeup.notify()

    async def GetPreferredAllocation(
        self, request: api.PreferredAllocationRequest, context: grpc.aio.ServicerContext[Any, Any]
    ) -> api.PreferredAllocationResponse:
        response = api.PreferredAllocationResponse()
        offer = self._state.offer
        follow = last_allocation(self._state.settings.runtime_dir) if offer.takes_turns else None
        for container in request.container_requests:
            response.container_responses.add(deviceIDs=offer.prefer(container, follow))
        return response

    async def Allocate(
        self, request: api.AllocateRequest, context: grpc.aio.ServicerContext[Any, Any]
    ) -> api.AllocateResponse:
        state = self._state
        state.report_soon()
        try:
            answers = [self._allocate(c.devices_ids) for c in request.container_requests]
        except Refusal as refusal:
            state.allocation_errors += 1
            logger.warning("allocation refused", resource=state.resource, reason=refusal)
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(refusal))
        state.allocations += len(answers)
        if state.offer.takes_turns:
            ids = (each for c in request.container_requests for each in c.devices_ids)
            note_allocation(state.settings.runtime_dir, state.resource, ids)
        asyncio.get_running_loop().call_soon(self._log_allocation, request)  # The answer first.
        return api.AllocateResponse(container_responses=answers)

    def _allocate(self, ids: Sequence[str]) -> api.ContainerAllocateResponse:
        state = self._state
        answer = state.offer.allocate(ids)
        if state.offer.resource.uses_cdi:
            state.specs.answer(state.offer, frozenset(ids), answer)
            state.wakeup.notify()
        return answer

    def _log_allocation(self, request: api.AllocateRequest) -> None:
        for container in request.container_requests:
            ids = ",".join(container.devices_ids)
            logger.info("allocated", resource=self._state.resource, ids=ids)

    async def PreStartContainer(
        self, request: api.PreStartContainerRequest, context: grpc.aio.ServicerContext[Any, Any]
    ) -> api.PreStartContainerResponse:
        state = self._state
        try:
            if state.offer.resource.guard_starts:
                check_start(
                    state.offer, frozenset(request.devices_ids), state.specs, state.settings
                )
        except Refusal as refusal:
            state.refused_starts += 1
            state.report_soon()
            logger.error("container start refused", resource=state.resource, reason=refusal)
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(refusal))
        return api.PreStartContainerResponse()
