"""Keeping a PersistentVolume for each disk that discovery wants one for.

A volume is never changed, and one that is or was bound is never deleted. It is made only once
discovery has read of it in volumes.json, and leaves that file only once the API server has shown
that it is gone. So its disk is never on offer through another API, whichever process dies when.
"""

import functools
import time
from collections.abc import Mapping

from loguru import logger
from msgspec.structs import replace

from chassis.bus.subscriber import Subscriber
from chassis.process.reports import SyncReport
from chassis.settings import Settings
from chassis.state.volumes import BOUND, StoredVolumes, Volume, read_volumes, volumes_file
from chassis.state.writer import KeptFile
from chassis.text import some_of
from plugins.cluster.actions import Actions, Outcome
from plugins.cluster.volume_objects import HOSTNAME, PATH, SeenVolume, manifest, reservation
from plugins.cluster.watches import Watches
from protos.bus_pb2 import Volumes, WantedVolume

# The API server may still carry out a request that we have had no answer to.
_IN_DOUBT_FOR = 70.0
_MOST_MADE_IN_A_ROUND = 8  # A withdrawal must not wait for many.


class VolumeKeeper:
    def __init__(
        self, settings: Settings, subscriber: Subscriber, watches: Watches, actions: Actions
    ) -> None:
        self.report = SyncReport(out_of_sync="it is starting", epoch="", sequence=0)
        self._settings, self._subscriber = settings, subscriber
        self._watches, self._actions = watches, actions
        self._file, self._stored = (
            volumes_file(settings.state_dir),
            read_volumes(settings.state_dir),
        )
        self.kept = KeptFile(self._file, self._stored)
        self._known = self._stored.by_name if self._stored else {}
        self._in_doubt: dict[str, float] = {}  # until when, by name

    async def look(self, *, may_act: bool) -> None:
        watches, follower = self._watches, self._subscriber.follower
        asked = Volumes.FromString(follower.state or b"")
        report = SyncReport(
            out_of_sync=self._subscriber.staleness, epoch=follower.epoch, sequence=follower.sequence
        )
        # With the file there, discovery relies on it for any disk that may turn up.
        if asked.are_needed or self._stored:
            watches.follow_volumes()
        if watches.volumes is None or watches.node_labels is None or follower.state is None:
            if watches.refused & {"persistentvolumes", "nodes"}:
                self._store(self._known)  # Discovery need wait no longer.
            trouble = "cannot read the PersistentVolumes or the Node yet"
        else:
            seen, wanted = dict(watches.volumes), {each.name: each for each in asked.wanted}
            self._store(self._records(seen, wanted, asked, watches.node_labels))
            surplus = [each for each in seen.values() if self._is_surplus(each, wanted)]
            lacking = [each for name, each in wanted.items() if name not in seen]
            if may_act and not report["out_of_sync"]:
                await self._withdraw([e for e in surplus if e.volume.uid in asked.judged], wanted)
                await self._make(lacking, watches.node_labels.get(HOSTNAME, ""))
            trouble = _trouble(surplus, lacking, watches.node_labels)
        report["out_of_sync"] = report["out_of_sync"] or trouble
        self.report = report

    def _records(
        self,
        seen: Mapping[str, SeenVolume],
        wanted: Mapping[str, WantedVolume],
        asked: Volumes,
        labels: Mapping[str, str],
    ) -> dict[str, Volume]:
        self._in_doubt = {
            name: until
            for name, until in self._in_doubt.items()
            if name not in seen and not self._actions.has_come(until)
        }
        records = {name: self._known[name] for name in self._in_doubt}
        records |= {name: reservation(each) for name, each in wanted.items()}
        for name, each in seen.items():
            volume = each.volume
            plain = Volume(
                name,
                volume.path,
                volume.uid,
                identity=volume.identity,
                udev_link=volume.udev_link,
                moved_to=volume.moved_to,
            )
            if not each.is_on(self._settings.node_name, labels):
                if volume.identity:
                    records[name] = replace(plain, other_node=each.node)
            elif volume.identity and self._is_ours(each, asked):
                records[name] = self._as_ours(volume)
            else:
                records[name] = plain
        return records

    def _is_ours(self, seen: SeenVolume, asked: Volumes) -> bool:
        """Two releases can share a node. One under a new name takes over what its rules match."""
        volume, before = seen.volume, self._known.get(seen.volume.name)
        return (
            seen.instance == self._settings.instance
            or asked.matched.get(volume.name) == volume.resource
            or bool(before and before.is_ours and before.uid == volume.uid)
        )

    def _as_ours(self, volume: Volume) -> Volume:
        before = self._known.get(volume.name)
        was_bound = bool(before and before.uid == volume.uid and before.was_bound)
        pods = (
            (pod.title, pod.uid)
            for pod in self._watches.pods.values()
            if volume.phase == BOUND and volume.claim in pod.volume_claims and not pod.has_ended
        )
        return replace(
            volume, is_ours=True, was_bound=volume.was_bound or was_bound, pods=tuple(sorted(pods))
        )

    def _store(self, records: dict[str, Volume]) -> None:
        self._known = records
        stored = StoredVolumes([each for _, each in sorted(records.items())])
        if stored != self._stored:
            self._stored = stored
            self._file.copy(stored)  # Discovery reads this, so it need not wait for the disk.
            self.kept.set(stored)

    def _is_surplus(self, seen: SeenVolume, wanted: Mapping[str, WantedVolume]) -> bool:
        known = self._known.get(seen.volume.name)
        if known is None or not known.is_ours or known.was_bound or seen.is_deleted:
            return False
        return known.name not in wanted or not seen.is_as(wanted[known.name])

    async def _withdraw(
        self, surplus: list[SeenVolume], wanted: Mapping[str, WantedVolume]
    ) -> None:
        for seen in surplus:
            name, uid = seen.volume.name, seen.volume.uid
            # A bind changes the version, so the API server then refuses.
            options = {"preconditions": {"uid": uid, "resourceVersion": seen.version}}
            call = functools.partial(
                self._actions.client.request, "delete", f"{PATH}/{name}", options
            )
            subject, right = (uid, seen.version), "delete persistentvolumes"
            if await self._actions.once("volume_withdrawn", subject, right, call) is Outcome.DONE:
                reason = "its disk or rule has changed" if name in wanted else "it is not on offer"
                logger.info(
                    "volume withdrawn", resource=seen.volume.resource, volume=name, reason=reason
                )

    async def _make(self, lacking: list[WantedVolume], hostname: str) -> None:
        made = 0
        for wanted in (each for each in lacking if each.is_reserved and hostname):
            if made == _MOST_MADE_IN_A_ROUND:
                self._actions.wake_at = 0.0
                return
            subject = wanted.name, self._watches.volume_losses
            call = functools.partial(self._create, wanted, hostname)
            right = "create persistentvolumes"
            if await self._actions.once("volume_made", subject, right, call) is Outcome.DONE:
                made += 1
                fields = {"volume": wanted.name, "udev_link": wanted.links[0]}
                logger.info("volume made", resource=wanted.resource, **fields)

    async def _create(self, wanted: WantedVolume, hostname: str) -> None:
        self._in_doubt[wanted.name] = time.monotonic() + _IN_DOUBT_FOR
        body = manifest(wanted, hostname, self._settings.instance)
        await self._actions.client.request("create", PATH, body)


def _trouble(
    surplus: list[SeenVolume], lacking: list[WantedVolume], labels: Mapping[str, str]
) -> str:
    if lacking and HOSTNAME not in labels:
        return f"the Node has no label {HOSTNAME}, which a volume needs"
    if surplus:
        return f"{some_of([each.volume.name for each in surplus])} is yet to be withdrawn"
    return f"{some_of([each.name for each in lacking])} is yet to be made" if lacking else ""
