"""One driver name: its registration, its slices and its claims."""

import asyncio
import re
from collections.abc import Coroutine
from typing import Any

from loguru import logger

from chassis.kubelet.runtime import NodeInfo
from plugins.dra.cdi_files import CdiFiles
from plugins.dra.health import problems_by_device
from plugins.dra.old_claims import keep_completing
from plugins.dra.preparing import Preparer
from plugins.dra.read_only_pods import keep_marking
from plugins.dra.registration import Registration
from plugins.dra.service import Service
from plugins.dra.shared import Shared
from plugins.dra.slices import Slices


class Driver:
    def __init__(self, name: str, shared: Shared) -> None:
        self.name = name
        self._shared = shared
        self._tasks = asyncio.TaskGroup()
        self.slices = Slices(name, shared, self._on_node)
        self._files = CdiFiles(name, shared)
        self.preparer = Preparer(name, shared, self._files)
        self.service = Service(shared, self.preparer, self._problems, self._start)
        self.registration = Registration(name, shared.settings, self.service, shared.wakeup)

    @property
    def out_of_sync(self) -> str:
        return (
            self.registration.disconnected
            or self._shared.store.trouble
            or self._files.trouble
            or self.slices.out_of_sync
        )

    async def run(self) -> None:
        with logger.contextualize(driverName=self.name):
            async with self._tasks:
                self._start(self._files.keep_true())
                self._start(self.registration.stay_registered())
                self._start(self.slices.keep_published())
                self._start(keep_completing(self.name, self._shared))
                self._start(keep_marking(self.name, self._shared))
                await self.preparer.drop_abandoned(lambda: not self.registration.disconnected)

    def _start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        with logger.contextualize(driverName=self.name):
            return self._tasks.create_task(work)

    def _problems(self) -> dict[str, str]:
        return problems_by_device(self.name, self._shared)

    def _on_node(self, info: NodeInfo) -> None:
        self.registration.kubelet_release = re.split("[-+]", info.kubelet)[0]
