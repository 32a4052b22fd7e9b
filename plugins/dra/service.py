"""The DRA and health RPCs, each under both of its package names."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

import grpc

from plugins.dra.health import RESEND_EVERY, health_message
from plugins.dra.preparing import Preparer
from plugins.dra.shared import Shared
from protos import dra_pb2 as dra
from protos import drahealth_pb2 as health

# The kubelet hangs up on a driver that deregisters, also if an answer is on its way.
_ANSWER_ARRIVES_WITHIN = 0.25
_T = TypeVar("_T")

# The kubelet takes the first that it knows.
_DRA_VERSIONS = ("v1", "v1beta1")
_HEALTH_VERSIONS = ("v1", "v1alpha1")
SERVED = (
    *(f"{version}.DRAPlugin" for version in _DRA_VERSIONS),
    *(f"{version}.DRAResourceHealth" for version in _HEALTH_VERSIONS),
)


class Service:
    """It outlasts the registrations, so that a call which one of them cuts off still ends well."""

    def __init__(
        self,
        shared: Shared,
        preparer: Preparer,
        problems: Callable[[], dict[str, str]],
        start: Callable[[Coroutine[Any, Any, Any]], asyncio.Task[Any]],
    ) -> None:
        self.calls_in_flight = 0
        self._pool = shared.settings.node_name
        self._preparer = preparer
        self._problems = problems
        self._wakeup = shared.wakeup
        self._start = start
        self._busy: set[str] = set()  # claims' UIDs
        self.last_used_at = time.monotonic()

    def handlers(self) -> list[grpc.GenericRpcHandler]:
        calls: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            "NodePrepareResources": grpc.unary_unary_rpc_method_handler(
                self._prepare,
                dra.NodePrepareResourcesRequest.FromString,
                dra.NodePrepareResourcesResponse.SerializeToString,
            ),
            "NodeUnprepareResources": grpc.unary_unary_rpc_method_handler(
                self._unprepare,
                dra.NodeUnprepareResourcesRequest.FromString,
                dra.NodeUnprepareResourcesResponse.SerializeToString,
            ),
        }
        streams: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            "NodeWatchResources": grpc.unary_stream_rpc_method_handler(
                self._watch,
                health.NodeWatchResourcesRequest.FromString,
                health.NodeWatchResourcesResponse.SerializeToString,
            )
        }
        services = {
            **{f"k8s.io.kubelet.pkg.apis.dra.{each}.DRAPlugin": calls for each in _DRA_VERSIONS},
            **{f"{each}.DRAResourceHealth": streams for each in _HEALTH_VERSIONS},
        }
        return [grpc.method_handlers_generic_handler(*service) for service in services.items()]

    async def _prepare(
        self, request: dra.NodePrepareResourcesRequest, context: object
    ) -> dra.NodePrepareResourcesResponse:
        answers = await self._for_each(request.claims, self._preparer.prepare)
        return dra.NodePrepareResourcesResponse(claims=answers)

    async def _unprepare(
        self, request: dra.NodeUnprepareResourcesRequest, context: object
    ) -> dra.NodeUnprepareResourcesResponse:
        answers = await self._for_each(request.claims, self._preparer.unprepare)
        return dra.NodeUnprepareResourcesResponse(claims=answers)

    async def _for_each(
        self, claims: Iterable[dra.Claim], answer: Callable[[dra.Claim], Awaitable[_T]]
    ) -> dict[str, _T]:
        """In tasks of the driver's: a bug ends the process, and a hang-up cuts no write short."""
        self.last_used_at = time.monotonic()
        by_uid = {claim.uid: claim for claim in claims}
        self.calls_in_flight += len(by_uid)
        tasks = {uid: self._start(self._in_turn(claim, answer)) for uid, claim in by_uid.items()}
        return {uid: await asyncio.shield(task) for uid, task in tasks.items()}

    async def _in_turn(self, claim: dra.Claim, answer: Callable[[dra.Claim], Awaitable[_T]]) -> _T:
        """An unprepare must not overtake a prepare that the kubelet has given up on."""
        try:
            await self._wakeup.wait_for(lambda: claim.uid not in self._busy)
            self._busy.add(claim.uid)
            return await answer(claim)
        finally:
            self._busy.discard(claim.uid)
            self._wakeup.notify()
            asyncio.get_running_loop().call_later(_ANSWER_ARRIVES_WITHIN, self._end_call)

    def _end_call(self) -> None:
        self.calls_in_flight -= 1
        self._wakeup.notify()

    async def _watch(
        self, request: health.NodeWatchResourcesRequest, context: grpc.aio.ServicerContext[Any, Any]
    ) -> None:
        while True:
            problems = self._problems()
            try:
                await context.write(health_message(self._pool, problems))
            except grpc.aio.BaseError:  # The kubelet has hung up, and opens another in 5 s.
                return
            self.last_used_at = time.monotonic()
            await self._wait_for_other_than(problems)

    async def _wait_for_other_than(self, problems: dict[str, str]) -> None:
        await self._wakeup.wait_for(lambda: self._problems() != problems, RESEND_EVERY)
