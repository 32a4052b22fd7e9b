"""One driver name: its registration, its slices and its claims."""

import asyncio
import re
from collections.abc import Coroutine
from typing import Any

from loguru import logger

from chassis.bell import Bell
from chassis.settings import Settings
from plugins.dra.api import Api, Object
from plugins.dra.cdi_files import CdiFiles
from plugins.dra.feed import Feed
from plugins.dra.health import problems_by_device
from plugins.dra.lead import Lead
from plugins.dra.ledger import Ledger
from plugins.dra.preparing import Preparer
from plugins.dra.registration import Registration
from plugins.dra.runtime import why_cdi_is_off
from plugins.dra.service import Service
from plugins.dra.slices import Slices

_CDI_IS_OFF = "the container runtime has CDI off, so pods would get no devices"


class Driver:
    def __init__(
        self, name: str, settings: Settings, *, api: Api, feed: Feed, ledger: Ledger, bell: Bell
    ) -> None:
        self.name = name
        self.runtime_warning = ""
        self._settings = settings
        self._feed = feed
        self._ledger = ledger
        self._tasks = asyncio.TaskGroup()
        node, state = settings.node_name, settings.state_dir
        self.lead = Lead(state / f"slices-{name}.lock")
        self.slices = Slices(
            name, node, api=api, feed=feed, lead=self.lead, bell=bell, on_node=self._on_node
        )
        cdi_lead = Lead(state / f"cdi-{name}.lock")
        self._files = CdiFiles(name, settings, feed=feed, ledger=ledger, lead=cdi_lead, bell=bell)
        self.preparer = Preparer(name, node, api=api, feed=feed, ledger=ledger, files=self._files)
        self.service = Service(node, self.preparer, self._problems, bell=bell, start=self._start)
        self.registration = Registration(name, settings, self.service, bell)

    @property
    def out_of_sync(self) -> str:
        return (
            self.registration.disconnected
            or self._ledger.trouble
            or self._files.trouble
            or self.slices.out_of_sync
        )

    async def run(self) -> None:
        with logger.contextualize(driverName=self.name):
            async with self._tasks:
                self._start(self._files.keep_true())
                self._start(self.registration.stay_registered())
                self._start(self.slices.keep_published())
                await self.preparer.drop_abandoned(lambda: not self.registration.disconnected)

    def _start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        with logger.contextualize(driverName=self.name):
            return self._tasks.create_task(work)

    def _problems(self) -> dict[str, str]:
        return problems_by_device(
            self.name, self._feed, self._ledger.of_driver(self.name), self._settings
        )

    def _on_node(self, node: Object) -> None:
        info = (node.get("status") or {}).get("nodeInfo") or {}
        self.registration.kubelet_release = re.split("[-+]", info.get("kubeletVersion", ""))[0]
        why = why_cdi_is_off(info.get("containerRuntimeVersion", ""))
        warning = why and f"{_CDI_IS_OFF}: {why}"
        if warning and warning != self.runtime_warning:
            logger.warning(_CDI_IS_OFF, detail=why)
        self.runtime_warning = warning
