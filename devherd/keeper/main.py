"""The keeper process."""

import asyncio
import os
import time

from loguru import logger

from chassis.bus import CATALOG_TOPIC
from chassis.bus.subscriber import Subscriber
from chassis.errors import UserError
from chassis.names import KEEPER
from chassis.process.cgroup import directories_of, throttled_seconds
from chassis.process.reporter import Reporter
from chassis.process.reports import KeeperReport
from chassis.process.threads import reserve_threads
from chassis.process.wakeup import Wakeup
from chassis.settings import Settings
from devherd.keeper import http
from devherd.keeper.programs import Programs
from devherd.keeper.routes import Routes
from devherd.keeper.supervisord import NotRunning
from discovery.kinds import table
from protos.bus_pb2 import Catalog

_RETRY_AFTER = 0.5
_NEXT_STEP_AFTER = 0.02
# Somebody may have removed a program by hand.
_RECONCILE_EVERY = 15.0
_LOOK_AT_CPU_EVERY = 4.0
_LITTLE_THROTTLED, _MUCH_THROTTLED = 0.1, 0.5  # of the time
_THROTTLED = "its CPU limit holds it back, so it registers late and pods may fail; raise the limit"


class Keeper:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._wakeup = Wakeup()
        self._subscriber = Subscriber(settings.runtime_dir.bus, CATALOG_TOPIC, self._on_bus_change)
        self._programs = Programs(settings)
        self._port: int | None = None
        self._warnings: dict[str, str] = {}
        self._reporter = Reporter(settings.runtime_dir, KEEPER, self._report)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._subscriber.follow(), name="subscriber")
            tasks.create_task(self._serve_http(), name="http")
            tasks.create_task(self._watch_cpu_limit(), name="cpu")
            await self._keep_programs()

    def _on_bus_change(self) -> None:
        self._wakeup.notify()
        self._reporter.touch()

    async def _keep_programs(self) -> None:
        failure = "cannot update supervisord's programs; will keep trying"
        while True:
            state = self._subscriber.follower.state
            pause = _RECONCILE_EVERY
            try:
                if state is not None:
                    catalog = Catalog.FromString(state)
                    if not await asyncio.to_thread(self._programs.reconcile, catalog):
                        pause = _NEXT_STEP_AFTER
                    for helper in table.helpers().values():
                        self._warn(helper.without_it, self._programs.refused_helpers.get(helper))
                    self._reporter.touch()
            except NotRunning:
                pause = _RETRY_AFTER
            except (UserError, OSError) as error:
                self._warn(failure, str(error))
                pause = _RETRY_AFTER
            else:
                self._warn(failure, None)
            await self._wait_for_other_state_than(state, pause)

    async def _wait_for_other_state_than(self, state: bytes | None, timeout: float) -> None:
        await self._wakeup.wait_for(lambda: self._subscriber.follower.state != state, timeout)

    async def _serve_http(self) -> None:
        settings = self._settings
        failure = "cannot listen for HTTP; will keep trying"
        while True:
            try:
                listener = http.listen(settings.listen_address)
                break
            except OSError as error:
                self._warn(failure, f"{settings.listen}: {_reason(error)}")
                await asyncio.sleep(_RETRY_AFTER)
        self._port = listener.getsockname()[1]
        self._warn(failure, None)
        self._reporter.touch()
        logger.info("serving probes and metrics", listen=settings.listen, port=self._port)
        await http.serve(listener, Routes(settings.runtime_dir).answer)

    async def _watch_cpu_limit(self) -> None:
        directories = [each for each in directories_of("cpu") if (each / "cpu.stat").exists()]
        before = None
        while directories:
            throttled, now = max(map(throttled_seconds, directories)), time.monotonic()
            share = (throttled - before[0]) / (now - before[1]) if before else 0
            if not _LITTLE_THROTTLED < share < _MUCH_THROTTLED:
                self._warn(
                    "devherd is short of CPU", _THROTTLED if share >= _MUCH_THROTTLED else None
                )
            before = throttled, now
            await asyncio.sleep(_LOOK_AT_CPU_EVERY)

    def _warn(self, message: str, reason: str | None) -> None:
        """None clears the warning."""
        if reason == self._warnings.get(message):
            return
        if reason is None:
            del self._warnings[message]
        else:
            self._warnings[message] = reason
            logger.bind(reason=reason).warning(message)
        self._reporter.touch()

    def _report(self) -> KeeperReport:
        warnings = [f"{message}: {reason}" for message, reason in self._warnings.items()]
        return KeeperReport(
            port=self._port,
            gaps=self._subscriber.gaps,
            not_started=self._programs.admission.refused,
            warnings=warnings,
        )


def _reason(error: OSError) -> str:
    """Without the address that `create_server` adds. A failed lookup has a negative number."""
    return os.strerror(error.errno) if error.errno and error.errno > 0 else str(error.strerror)


async def serve(settings: Settings) -> None:
    reserve_threads(Routes.THREADS + 1)
    await Keeper(settings).run()
