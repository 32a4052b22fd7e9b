"""The keeper process."""

import asyncio

from loguru import logger

from chassis.bus import CATALOG_TOPIC
from chassis.bus.subscriber import Subscriber
from chassis.errors import UserError
from chassis.names import KEEPER
from chassis.process.reports import KeeperReport, Reporter
from chassis.process.wakeup import Wakeup
from chassis.settings import Settings
from devherd.keeper.http import HttpServer
from devherd.keeper.programs import Programs
from devherd.keeper.supervisord import NotRunning
from discovery.kinds import table
from protos.bus_pb2 import Catalog

_RETRY_AFTER = 0.5
_NEXT_STEP_AFTER = 0.02
# Somebody may have removed a program by hand.
_RECONCILE_EVERY = 15.0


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
                server = HttpServer(settings.listen_address, settings.runtime_dir)
                break
            except OSError as error:
                self._warn(failure, f"{settings.listen}: {error.strerror}")
                await asyncio.sleep(_RETRY_AFTER)
        self._port = server.socket.getsockname()[1]
        self._warn(failure, None)
        self._reporter.touch()
        logger.info("serving probes and metrics", listen=settings.listen, port=self._port)
        loop = asyncio.get_running_loop()
        with server:
            loop.add_reader(server.socket, server.handle_request)
            try:
                await loop.create_future()
            finally:
                loop.remove_reader(server.socket)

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


async def serve(settings: Settings) -> None:
    await Keeper(settings).run()
