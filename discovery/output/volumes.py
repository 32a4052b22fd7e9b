"""This node's volumes, as the bus and the commands have them."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from chassis.bus import VOLUMES_TOPIC
from chassis.bus.publisher import Publisher
from chassis.names import Api
from chassis.process.reports import VolumeReport
from chassis.settings import Settings
from chassis.state.volumes import BOUND, Volume
from discovery.catalog.memory import Listing
from discovery.hardware.scanner import Scanner
from discovery.hardware.volumes import GONE, dead_mappings
from discovery.output.bus import volume_message
from discovery.output.volume_links import LinkKeeper
from discovery.pipeline import Pipeline
from discovery.rules.rule import Rule
from discovery.rules.unit import Unit, VolumeOffer
from discovery.rules.volumes import volume_name
from protos.bus_pb2 import Holder, Volumes

_BACK_SHOWN_FOR = 60.0
_LOOK_AT_MAPPINGS_EVERY = 1.0
_REPLUGGED = "has been replugged, and only a new pod can reach it"
_PASSED_OVER = "was passed over for a copy when the pod started, and only a new pod can reach it"
_CONDITIONS = {"": Holder.FINE, _REPLUGGED: Holder.MOVED, _PASSED_OVER: Holder.MOVED}


class _Condition(NamedTuple):
    fault: str  # empty once the disk is back
    since: float


class VolumeNews:
    def __init__(self, settings: Settings, scanner: Scanner, publisher: Publisher) -> None:
        self.reports: list[VolumeReport] = []
        self.holders: list[Holder] = []  # the claims and pods whose disks are or were in trouble
        self.links = LinkKeeper(scanner)
        self._settings, self._scanner, self._publisher = settings, scanner, publisher
        self._conditions: dict[str, _Condition] = {}  # by volume
        self._stale: dict[tuple[str, str], _Condition] = {}  # of mappings, by volume and pod
        self._look_at_mappings = 0.0

    def publish(self, pipeline: Pipeline) -> None:
        now, ours = time.monotonic(), _ours(self._scanner)
        self._follow_disks(ours, now)
        self.reports = volume_reports(self._scanner)
        self.holders = [holder for each in ours for holder in self._holders_of(each, pipeline)]
        if self._settings.uses_cluster:
            message = self._message(pipeline).SerializeToString(deterministic=True)
            self._publisher.publish(VOLUMES_TOPIC, message)

    def _message(self, pipeline: Pipeline) -> Volumes:
        scanner = self._scanner
        message = Volumes(
            are_needed=pipeline.rules.needs.volumes or scanner.needs_volumes,
            judged=[each.uid for each in _ours(scanner)],
        )
        for resource, rule, unit, volume in _offers(pipeline):
            message.matched[volume.name] = resource
            if not unit.problem:
                wanted = volume_message(resource, rule, volume)
                known = scanner.known_volumes.get(wanted.name)
                wanted.is_reserved = bool(known and not known.uid) and self.links.has(wanted.name)
                message.wanted.append(wanted)
        return message

    def _follow_disks(self, ours: list[Volume], now: float) -> None:
        before, self._conditions = self._conditions, {}
        faults = self._scanner.volume_faults
        for name in (each.name for each in ours if each.phase == BOUND):
            was, fault = before.get(name, _Condition("", -_BACK_SHOWN_FOR)), faults.get(name, "")
            condition = was if fault == was.fault else _Condition(fault, now)
            if fault or now < condition.since + _BACK_SHOWN_FOR:
                self._conditions[name] = condition
        if now >= self._look_at_mappings or self._conditions != before:
            self._look_at_mappings = now + _LOOK_AT_MAPPINGS_EVERY
            dead = dead_mappings() if any(each.pods for each in ours) else ()
            stale = {key: _REPLUGGED for key in dead if key[0] not in faults}
            stale |= dict.fromkeys(self.links.mapped_to_copies(), _PASSED_OVER)
            self._stale = {k: self._stale.get(k, _Condition(why, now)) for k, why in stale.items()}

    def _holders_of(self, volume: Volume, pipeline: Pipeline) -> Iterator[Holder]:
        if condition := self._conditions.get(volume.name):
            claim = _holder(volume, condition)
            claim.claim, claim.claim_uid = volume.claim, volume.claim_uid
            yield claim
        for pod, uid in volume.pods:
            if mapping := self._stale.get((volume.name, uid)):
                stale = _holder(volume, mapping, pod, uid)
                own = (r.policy for _, r, _, each in _offers(pipeline) if each.name == volume.name)
                policy = next(own, pipeline.rules.defaults)
                stale.replaceable_since = 0 if policy.ignores_replug else mapping.since
                yield stale
            elif condition:
                yield _holder(volume, condition, pod, uid)


def _offers(pipeline: Pipeline) -> Iterator[tuple[str, Rule, Unit, VolumeOffer]]:
    listings = pipeline.decision.listings
    for resource, listing in sorted(listings.items()) if pipeline.rules.needs.volumes else ():
        for unit in listing.units if listing.rule.policy.api is Api.VOLUME else ():
            if unit.volume:
                yield resource, listing.rule, unit, unit.volume


def _holder(volume: Volume, condition: _Condition, pod: str = "", pod_uid: str = "") -> Holder:
    trouble = Holder.GONE if condition.fault.startswith(GONE) else Holder.FAILED
    return Holder(
        resource=volume.resource,
        volume=volume.name,
        pod=pod,
        pod_uid=pod_uid,
        device=f"{volume.device} of the volume {volume.name}",
        condition=_CONDITIONS.get(condition.fault, trouble),
        what=condition.fault or "is back",
        since=condition.since,
    )


def _ours(scanner: Scanner) -> list[Volume]:
    return [each for each in scanner.known_volumes.values() if each.is_ours and each.uid]


def volume_reports(scanner: Scanner) -> list[VolumeReport]:
    return [_report_of(each, scanner.volume_faults.get(each.name, "")) for each in _ours(scanner)]


def volume_of(listing: Listing, unit: Unit) -> str:
    """Its name, which is known for a unit that has departed too."""
    is_one_disk = listing.rule.policy.api is Api.VOLUME and len(unit.footprint.own) == 1
    return volume_name(*unit.footprint.own) if is_one_disk else ""


def _report_of(volume: Volume, fault: str) -> VolumeReport:
    return VolumeReport(
        name=volume.name,
        resource=volume.resource,
        device=volume.device,
        path=volume.path,
        phase=volume.phase,
        claim=volume.claim or None,
        pods=[pod for pod, _ in volume.pods],
        problem=f"{volume.device} {fault}" if fault else None,
    )
