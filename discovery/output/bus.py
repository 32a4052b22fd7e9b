"""Putting listings on the bus, and logging each change with its reason."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Set
from typing import NamedTuple

from loguru import logger

from chassis.bus.publisher import Publisher
from chassis.names import Api, class_name
from chassis.process.memory import api_helpers
from chassis.settings import Settings
from discovery.catalog.deciding import Decision
from discovery.catalog.grants import UnitKey
from discovery.catalog.memory import Listing, Listings
from discovery.catalog.room import mib_of_known
from discovery.rules.ids import variable_name
from discovery.rules.rule import Rule
from discovery.rules.ruleset import RuleSet
from discovery.rules.unit import VolumeOffer
from protos import bus_pb2


def resource_message(name: str, listing: Listing) -> bus_pb2.Resource:
    rule = listing.rule
    message = bus_pb2.Resource(
        name=name,
        guard_starts=listing.guards_starts,
        placement=rule.placement,
        paths_variable=variable_name(f"{name.replace('/', '_')}_PATHS") if rule.lists_paths else "",
        most_per_container=max(
            (unit.most_per_container for unit in listing.units if not unit.problem), default=0
        ),
        api=rule.policy.api,
        family=rule.family_of(name),
        uses_cdi=rule.policy.uses_cdi,
        has_cdi_holders=listing.has_cdi_holders,
    )
    for unit in listing.units:
        message.units.add(
            name=unit.name,
            ids=unit.ids,
            problem=unit.problem,
            numa_node=unit.numa_node,
            nodes=[bus_pb2.Node(**vars(node)) for node in unit.nodes],
            mounts=[bus_pb2.Mount(**vars(mount)) for mount in unit.mounts],
            env=unit.env,
            json_env=unit.json_env,
            portions={name: vars(each) for name, each in unit.portions.items()},
            annotations=unit.annotations,
            cdi_devices=unit.cdi_devices,
            closeness=unit.closeness,
            gpu_index=unit.gpu_index,
            refusal=unit.refusal,
            cdi_refusal=unit.cdi_refusal,
            identities=sorted({each.name for each in unit.footprint.own if each.is_lasting}),
            kernel_nodes={path: node._asdict() for path, node in unit.footprint.nodes.items()},
            overlapping=[bus_pb2.Ids(resource=other, ids=ids) for other, ids in unit.overlapping],
            first_holders=unit.first_holders,
            attributes=vars(unit.attributes)
            if rule.policy.api is Api.DRA and unit.attributes
            else None,
            volume=volume_message(name, rule, unit.volume) if unit.volume else None,
        )
    return message


def volume_message(resource: str, rule: Rule, volume: VolumeOffer) -> bus_pb2.WantedVolume:
    return bus_pb2.WantedVolume(
        name=volume.name,
        resource=resource,
        storage_class=class_name(rule.family_of(resource)),
        links=volume.links,
        size=volume.size,
        labels=volume.labels,
        identity=volume.identity.name,
        place=volume.identity.place,
        device=volume.device,
    )


def catalog_message(
    rules: RuleSet, decision: Decision, settings: Settings, *, has_claims: bool
) -> bus_pb2.Catalog:
    # A pod cannot finish until its claim is unprepared, so the driver outlasts its rules.
    for_api = api_helpers(settings, needs_driver=bool(rules.dra_driver or has_claims))
    helpers = [*rules.followers, *(each.role for each in for_api)]
    memory, remembered = decision.memory, decision.memory.resources
    held = memory.last.holders.pods if memory.last.holders else {}
    listings = sorted(decision.listings.items(), key=lambda each: (each[0] not in held, each[0]))
    by_api = {api: [name for name, each in listings if each.rule.policy.api is api] for api in Api}
    return bus_pb2.Catalog(
        resources=by_api[Api.DEVICE_PLUGIN],
        dra_resources=by_api[Api.DRA],
        volume_resources=by_api[Api.VOLUME],
        helpers=helpers,
        dra_driver=rules.dra_driver,
        dra_undecided=sorted(n for n in decision.undecided if remembered[n].api is Api.DRA),
        units_mib={name: mib_of_known(known) for name, known in remembered.items()},
    )


def differences(before: Listings, after: Listings) -> dict[str, list[str]]:
    kept = sorted(before.keys() & after.keys())
    return {
        "added": sorted(after.keys() - before.keys()),
        "removed": sorted(before.keys() - after.keys()),
        "changed": [
            name
            for name in kept
            if resource_message(name, before[name]) != resource_message(name, after[name])
        ],
    }


class _Change(NamedTuple):
    resource: str
    before: Listing | None
    after: Listing | None
    at: float  # Unix time


class Announcer:
    """Publishes listings, and checks afterwards that the kubelet believes them."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self.health_since: dict[UnitKey, float] = {}  # Unix time
        self._listings: Listings = {}
        self._published_at: dict[str, float] = {}
        self._doubted: set[str] = set()
        self._disputed: dict[str, float] = {}  # as of when
        self._contested_paths: Mapping[str, Set[str]] = {}
        self._lists_asked_for: Counter[str] = Counter()
        self.publications = 0
        self._unlogged: list[_Change] = []

    @property
    def in_doubt(self) -> bool:
        return bool(self._doubted)

    def announce(self, decision: Decision) -> bool:
        """Give it every decision. True if a listing has changed; `log_changes` can come later."""
        former, listings = self._listings, decision.listings
        self._listings = listings
        changed = [n for n in decision.memory.edited if former.get(n) is not listings.get(n)]
        for name in sorted(changed):
            before, after = former.get(name), listings.get(name)
            self._doubted.discard(name)
            self._disputed.pop(name, None)
            if after:
                self._published_at[name] = time.monotonic()
                self._publish(name)
            else:
                # Its plugin may outlast it if the keeper is down.
                self._publisher.publish(name, bus_pb2.Resource(name=name).SerializeToString())
                self._publisher.journal.retire(name)
                del self._published_at[name]
            self._unlogged.append(_Change(name, before, after, time.time()))
        return bool(changed)

    def log_changes(self) -> None:
        """Log what has been announced, and bring `health_since` up to date."""
        changes, self._unlogged = self._unlogged, []
        for resource, before, after, at in changes:
            was, now = (
                {u.name: not u.problem for u in each.units} if each else {}
                for each in (before, after)
            )
            for name in was.keys() - now.keys():
                del self.health_since[resource, name]
            for name, _ in now.items() - was.items():
                self.health_since[resource, name] = at
            _log_changes(resource, before, after)

    def note_contested_paths(self, paths: Mapping[str, Set[str]]) -> None:
        before, self._contested_paths = self._contested_paths, paths
        for name in (before.keys() | paths.keys()) & self._listings.keys():
            if before.get(name) != paths.get(name):
                self._publish(name)

    def have_checkpoint_written(self) -> None:
        """The kubelet writes it for every list that a plugin sends."""
        names = (n for n, e in self._listings.items() if e.rule.policy.api is Api.DEVICE_PLUGIN)
        if name := min(names, default=None):
            self._lists_asked_for[name] += 1
            self._publish(name)

    def audit(
        self,
        believed: Mapping[str, Set[str]] | None,
        as_of: float,
        has_sent: Callable[[str, str, int], bool],
    ) -> None:
        """A plugin cannot see that another has displaced it, but the kubelet's list shows it.

        One differing reading may be a list on its way. Two in a row are a dispute. A list counts
        only if its plugin `has_sent` that epoch and sequence, and the reading is not older.
        """
        for name, listing in self._listings.items():
            if listing.rule.policy.api is not Api.DEVICE_PLUGIN:
                continue
            healthy = {i for unit in listing.units if not unit.problem for i in unit.ids}
            latest = self._publisher.journal.latest(name)
            if believed is None or healthy == believed.get(name, set()):
                self._doubted.discard(name)
                if self._disputed.pop(name, None):
                    self._publish(name)
            elif as_of <= max(self._published_at[name], self._disputed.get(name, 0)) or not (
                latest and has_sent(name, latest.epoch, latest.sequence)
            ):
                self._doubted.discard(name)
            elif name in self._doubted:
                self._disputed[name] = as_of
                self._publish(name, disputed_at=as_of)
            else:
                self._doubted.add(name)

    def _publish(self, name: str, disputed_at: float = 0.0) -> None:
        message = resource_message(name, self._listings[name])
        message.disputed_at, message.list_again = disputed_at, self._lists_asked_for[name]
        if message.api == Api.DEVICE_PLUGIN:
            message.contested_paths.extend(sorted(self._contested_paths.get(name, ())))
        self._publisher.publish(name, message.SerializeToString(deterministic=True))
        self.publications += 1


def _log_changes(resource: str, before: Listing | None, after: Listing | None) -> None:
    log = logger.bind(resource=resource)
    if after is None:
        log.info("resource withdrawn", reason="no device or rule is left for it")
        return
    if before is None:
        log.info("resource offered", rule=after.rule.label, units=len(after.units))
    former = {unit.name: unit for unit in before.units} if before else {}
    for unit in after.units:
        was = former.pop(unit.name, None)
        if unit.problem and (was is None or was.problem != unit.problem):
            log.warning("unit is unhealthy", unit=unit.name, reason=unit.problem)
        elif not unit.problem and (was is None or was.problem or was.nodes != unit.nodes):
            reason = "found" if was is None else "recovered" if was.problem else "its path changed"
            paths = ",".join(node.host_path for node in unit.nodes)
            log.info("unit is healthy", unit=unit.name, reason=reason, host_paths=paths)
    for name in former:
        log.info("unit forgotten", unit=name, reason="gone for long, and no pod holds it")
