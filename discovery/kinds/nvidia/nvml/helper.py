"""The helper process. It calls NVML on its loop, so that a hang ends in the watchdog's kill."""

import asyncio
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
from loguru import logger

from chassis.errors import UserError
from chassis.process.reporter import Reporter
from chassis.process.threads import reserve_threads
from chassis.settings import Settings
from discovery.kinds.nvidia import NVML
from discovery.kinds.nvidia.nvml.faults import FaultFile, FaultStore, with_signs
from discovery.kinds.nvidia.nvml.fleet import Fleet
from discovery.kinds.nvidia.nvml.kernel import boot_id
from discovery.kinds.nvidia.nvml.library import Session, Unavailable, WrongLibrary, Xid
from discovery.kinds.nvidia.nvml.report import NvmlReport, read_nvml_report
from discovery.kinds.nvidia.readings import APPLICATION_XIDS, Gpu, GpuReading

_LISTEN_EVERY = 0.2
_SCAN_EVERY = 1.0
_RETRY_AFTER = 1.0
# Waking several GPUs that are not in persistence mode can outlast the watchdog.
_LONGEST_START = 60.0
# Lets the report be written before a call that may never return.
_REPORT_PAUSE = 0.005


class Helper:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Until NVML answers, what the last helper saw still holds.
        earlier = read_nvml_report(settings.runtime_dir)
        self._fleet = Fleet(earlier.reading if earlier else GpuReading())
        self._answered_at = earlier.answered_at if earlier else 0.0
        self._store = FaultStore(FaultFile(settings.state_dir), earlier.unsaved if earlier else {})
        self._store.read()
        self._struck: set[str] = set()  # the GPUs of which we have heard an Xid
        self._reporter = Reporter(settings.runtime_dir, NVML, self._report)

    async def run(self) -> None:
        while True:
            try:
                with contextlib.closing(await _open_session()) as session:
                    await self._follow(session)
            except Unavailable as error:
                self._fleet.fail(str(error))
                await self._publish_report()
                if isinstance(error, WrongLibrary):
                    raise UserError(str(error)) from error
                await asyncio.sleep(_RETRY_AFTER)

    async def _follow(self, session: Session) -> None:
        examined: set[str] = set()
        while not session.is_outdated:
            scan = session.scan()
            xid = session.next_xid()  # Before the scan counts: unheard GPUs are not Healthy.
            for gpu in self._fleet.take(scan, self._store.faults):
                if self._store.add(gpu):
                    logger.error("a GPU has fallen off the bus", gpu=gpu.uuid, address=gpu.address)
            if xid:
                await self._record(xid, session)
            # Only now that we listen, so that no fault falls between the two.
            for gpu in scan.gpus:
                if gpu.uuid not in examined:
                    examined.add(gpu.uuid)
                    self._look_for_signs(gpu, session)
                elif gpu.uuid in self._struck:  # NVML may show a sign some time after its Xid.
                    self._look_for_signs(gpu, session, was_heard=True)
            await self._publish_report()
            await self._listen(session, until=time.monotonic() + _SCAN_EVERY)

    async def _listen(self, session: Session, until: float) -> None:
        while time.monotonic() < until:
            before = self._store.faults
            if xid := session.next_xid():
                await self._record(xid, session)
            await self._store.save()
            if self._store.faults != before:
                await self._publish_report()
            await asyncio.sleep(0 if xid else _LISTEN_EVERY)

    async def _record(self, xid: Xid, session: Session) -> None:
        struck = self._fleet.struck_by(xid)
        for gpu in struck:
            if self._store.add(gpu):
                parts = (
                    {"mig_devices": ",".join(u for u, _ in gpu.mig_xids)} if gpu.mig_xids else {}
                )
                logger.warning("a GPU reports an Xid", gpu=gpu.uuid, xid=xid.number, **parts)
        if xid.number not in APPLICATION_XIDS:
            await self._publish_report()
            for gpu in struck:
                self._struck.add(gpu.uuid)
                self._look_for_signs(gpu, session, was_heard=True)

    def _look_for_signs(self, gpu: Gpu, session: Session, *, was_heard: bool = False) -> None:
        news = with_signs(gpu, session.signs_of(gpu.uuid), self._store.faults, was_heard=was_heard)
        if news and self._store.add(news) and news.signs:
            logger.error("a GPU has had a fault", gpu=gpu.uuid, reason=", ".join(news.signs))

    async def _publish_report(self) -> None:
        await self._store.save()
        self._answered_at = time.monotonic()
        self._reporter.touch(0)
        await asyncio.sleep(_REPORT_PAUSE)

    def _report(self) -> dict[str, Any]:
        report = NvmlReport(
            boot_id=boot_id(),
            state_dir=str(self._settings.state_dir),
            answered_at=self._answered_at,
            reading=self._fleet.reading(self._store.faults, self._store.warning),
            unsaved=self._store.unsaved,
        )
        return dict(msgspec.to_builtins(report))


async def _open_session() -> Session:
    thread = ThreadPoolExecutor(max_workers=1)
    opening = thread.submit(Session)
    thread.shutdown(wait=False)
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(asyncio.wrap_future(opening), _LONGEST_START)
    return opening.result()  # If it is still not done, this hands us to the watchdog.


async def serve(settings: Settings) -> None:
    reserve_threads(1)
    await Helper(settings).run()
