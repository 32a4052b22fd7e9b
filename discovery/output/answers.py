"""What discovery answers to commands, each from one moment."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass

from chassis.requests import Answer
from discovery.hardware.devices import Device
from discovery.hardware.records import RecordOwners
from discovery.hardware.tracker import Tracker
from discovery.hardware.udev import open_context
from discovery.hardware.view import Needs
from discovery.holders.following import HolderFollower
from discovery.holders.kubelet import POD_RESOURCES
from discovery.holders.staleness import Staleness
from discovery.output.bus import Announcer
from discovery.output.device_lists import answer_devices
from discovery.output.explaining import explain
from discovery.output.holders import HolderNews
from discovery.output.moment import Moment
from discovery.output.node_view import read_all_devices
from discovery.output.store import Store
from discovery.output.volumes import volume_reports
from discovery.pipeline import Pipeline


@dataclass
class Answers:
    """The slow parts run in a thread, so that an unplug does not wait for them."""

    _pipeline: Callable[[], Pipeline]  # A reload replaces it.
    _tracker: Tracker
    _kubelet: HolderFollower
    _announcer: Announcer
    _store: Store
    _staleness: Staleness
    _holder_news: HolderNews

    def __post_init__(self) -> None:
        # Opening one runs ldconfig, which the pids limit may prevent later.
        self._udev, self._udev_turn = open_context(), threading.Lock()

    async def explain(self, name: str) -> Answer:
        answer = await asyncio.to_thread(explain, name, await self._moment(with_holders=True))
        for resource in [each for each in answer["resources"] if each["api"] == "dra"][:1]:
            answer["notes"] += await self._holder_news.notes_on_class(resource["name"])
        return answer

    async def devices(self, name: str | None, subsystem: str | None) -> Answer:
        view = await self._moment(with_holders=False)
        return await asyncio.to_thread(answer_devices, view, name, subsystem)

    async def believed(self) -> Answer:
        view = await self._kubelet.ask()
        if view.healthy is None or view.source != POD_RESOURCES:
            return {"healthy": None}
        ours = self._pipeline().decision.listings
        return {"healthy": {name: list(ids) for name, ids in view.healthy.items() if name in ours}}

    async def _moment(self, *, with_holders: bool) -> Moment:
        needs, records = self._pipeline().rules.needs, self._store.records.copy()
        others = await asyncio.to_thread(self._read_all_devices, needs, records)
        if with_holders:
            await self._kubelet.ask()
        self._announcer.log_changes()
        devices, since = (
            self._tracker.scanner.inventory.beside(others),
            self._announcer.health_since,
        )
        holders, has_udevd = self._kubelet.holders, self._tracker.udevd_expected
        users = self._staleness.affected, volume_reports(self._tracker.scanner)
        return Moment(self._pipeline(), devices, holders, since, has_udevd, *users)

    def _read_all_devices(self, needs: Needs, records: RecordOwners) -> dict[str, Device]:
        with self._udev_turn:
            return read_all_devices(self._udev, needs, records)
