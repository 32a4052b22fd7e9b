"""Asking the kubelet who holds what: every few seconds, and at once when a unit waits for it."""

import asyncio
import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from chassis.names import process_name
from chassis.process.reports import read_report
from chassis.process.wakeup import Wakeup
from chassis.settings import Settings
from discovery.catalog.holders import ADMISSION_GRACE, Holders
from discovery.hardware.footprints import Footprint
from discovery.holders.claims import with_claims
from discovery.holders.kubelet import UNKNOWN, KubeletReader, KubeletView
from discovery.holders.unlisted import UnlistedHolders
from discovery.output.bus import Announcer

_ASK_EVERY = 5.0
_ASK_SOON = 0.5


class HolderFollower:
    def __init__(
        self, settings: Settings, footprint_of: Callable[[Iterable[str]], Footprint], news: Wakeup
    ) -> None:
        self.view = KubeletView(UNKNOWN)
        self.holders: Holders | None = None
        self._state_dir, self._runtime = settings.state_dir, settings.runtime_dir
        self._reader = KubeletReader(
            settings.plugin_directory, settings.pod_resources_socket, footprint_of
        )
        self._news = news
        self._wakeup = Wakeup()
        self._is_urgent = False
        self._turn = asyncio.Lock()

    def hurry(self, is_urgent: bool) -> None:
        self._is_urgent = is_urgent
        if is_urgent:
            self._wakeup.notify()

    async def ask(self) -> KubeletView:
        async with self._turn:  # Or an older reading could land on a newer one.
            self.view = view = with_claims(await self._reader.ask(), self._state_dir)
            self.holders = view.holders and replace(view.holders, on_offer=view.healthy or {})
        self._news.notify()
        return view

    async def follow(self, announcer: Announcer) -> None:
        """Each reading also shows whether the kubelet believes what was announced."""
        unlisted = UnlistedHolders()
        while True:
            asked_at = time.monotonic()
            view = await self.ask()
            announcer.audit(view.healthy, view.as_of, self._has_sent)
            if unlisted.need_confirming(view.unlisted, asked_at, urgently=self._is_urgent):
                announcer.have_checkpoint_written()
            # However slow a reading is, half of the time goes to other work.
            pause = max(_ASK_SOON, min(time.monotonic() - asked_at, _ASK_EVERY))
            await asyncio.sleep(pause)
            if not announcer.in_doubt and not self._is_urgent:
                await self._wakeup.wait_for(lambda: self._is_urgent, _ASK_EVERY - pause)
                if self._is_urgent:
                    await asyncio.sleep(ADMISSION_GRACE)

    def _has_sent(self, resource: str, epoch: str, sequence: int) -> bool:
        plugin = read_report(self._runtime, process_name(resource)).get("content")
        position = plugin and not plugin["out_of_sync"] and (plugin["epoch"], plugin["sequence"])
        return position == (epoch, sequence)
