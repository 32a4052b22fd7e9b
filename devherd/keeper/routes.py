"""The read-only HTTP routes: probes and metrics."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from http import HTTPStatus

from chassis.errors import UserError
from chassis.settings import RuntimeDirectory
from chassis.text import printable
from devherd.keeper.http import Response
from devherd.keeper.status import collect_status
from devherd.keeper.supervisord import Supervisord

_MOST_SCRAPES = 16  # that are being answered. The others wait.
_STALLED_AFTER = 1.5  # The chart gives a probe 6 s, and we may be starved too.
_OK = Response(HTTPStatus.OK, b"ok\n")


class _Shared:
    """One answer for all who ask while the last one is being worked out."""

    def __init__(self, work: Callable[[], Response], turn: asyncio.Lock) -> None:
        self._work, self._turn = work, turn
        self._next: asyncio.Task[Response] | None = None
        self.last_failure: Response | None = None  # until the next success

    async def answer(self) -> Response:
        self._next = self._next or asyncio.create_task(self._run(), name="answer")
        return await asyncio.shield(self._next)

    async def _run(self) -> Response:
        async with self._turn:
            self._next = None
            try:
                response, self.last_failure = await asyncio.to_thread(self._work), None
            except UserError as error:
                response = Response(HTTPStatus.SERVICE_UNAVAILABLE, _lines([str(error)]))
                self.last_failure = response
            return response


class Routes:
    THREADS = 2

    def __init__(self, runtime: RuntimeDirectory) -> None:
        self._runtime = runtime
        reading_reports = asyncio.Lock()  # They can be large.
        self._health = _Shared(self._check_health, asyncio.Lock())
        self._readiness = _Shared(self._check_readiness, reading_reports)
        self._metrics = _Shared(self._render_metrics, reading_reports)
        self._scrapes = asyncio.Semaphore(_MOST_SCRAPES)

    @contextlib.asynccontextmanager
    async def answer(self, path: str) -> AsyncIterator[Response]:
        if path in ("/healthz", "/health"):
            yield await self._health_in_time()
        elif path == "/readyz":
            yield await self._readiness.answer()
        elif path == "/metrics":
            async with self._scrapes:
                yield await self._metrics.answer()
        else:
            yield Response(HTTPStatus.NOT_FOUND, b"the routes are /healthz, /readyz and /metrics\n")

    async def _health_in_time(self) -> Response:
        """A stuck supervisord fails the call sooner. One that is still silent is starved."""
        try:
            return await asyncio.wait_for(self._health.answer(), _STALLED_AFTER + 1)
        except TimeoutError:
            return self._health.last_failure or _OK  # We may have waited behind an earlier call.

    def _check_health(self) -> Response:
        # supervisord mends everything else. As PID 1, no watchdog can kill it: this must.
        Supervisord(self._runtime, stalled_after=_STALLED_AFTER).call("getState")
        return _OK

    def _check_readiness(self) -> Response:
        status = collect_status(self._runtime)
        in_sync = [f"{each.name}: in sync" for each in status.resources if not each.out_of_sync]
        code = HTTPStatus.OK if status.ready else HTTPStatus.SERVICE_UNAVAILABLE
        verdict = "ready" if status.ready else "not ready"
        return Response(code, _lines([verdict, *status.problems, *in_sync]))

    def _render_metrics(self) -> Response:
        from devherd.keeper import metrics  # A node that nobody scrapes saves its library.

        body = metrics.render_metrics(collect_status(self._runtime))
        return Response(HTTPStatus.OK, body, metrics.CONTENT_TYPE)


def _lines(lines: list[str]) -> bytes:
    return "".join(f"{printable(line)}\n" for line in lines).encode()
