"""Putting listings on the bus, and logging each change with its reason."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

from loguru import logger

from chassis.bus import CATALOG_TOPIC
from chassis.bus.publisher import Publisher
from discovery.catalog.catalog import Listing
from discovery.catalog.grants import UnitKey
from discovery.rules.partitions import variable_name
from protos import bus_pb2


def resource_message(name: str, listing: Listing) -> bus_pb2.Resource:
    rule = listing.rule
    message = bus_pb2.Resource(
        name=name,
        guard_starts=listing.guards_starts,
        placement=rule.placement,
        paths_variable=variable_name(f"{name.replace('/', '_')}_PATHS") if rule.lists_paths else "",
        most_per_container=rule.most_per_container_of(name),
        through_dra=rule.through_dra,
        family=rule.family_of(name),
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
            cdi_devices=unit.cdi_devices,
            refusal=unit.refusal,
            identities=sorted({each.name for each in unit.footprint.own if each.is_lasting}),
            kernel_nodes={path: node._asdict() for path, node in unit.footprint.nodes.items()},
            overlapping=[bus_pb2.Ids(resource=other, ids=ids) for other, ids in unit.overlapping],
            first_holders=unit.first_holders,
            attributes=vars(unit.attributes) if rule.through_dra and unit.attributes else None,
        )
    return message


class Company(NamedTuple):
    """What runs beside the plugins, under the names that the bus has for it."""

    helpers: tuple[str, ...]
    dra_driver: str
    dra_undecided: tuple[str, ...] = ()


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
        self.company = Company((), "")  # as last announced
        self._listings: dict[str, Listing] = {}
        self._published_at: dict[str, float] = {}
        self._doubted: set[str] = set()
        self._disputed: set[str] = set()
        self._contested_paths: Mapping[str, Set[str]] = {}
        self._lists_asked_for: Counter[str] = Counter()
        self.publications = 0
        self._untold: list[_Change] = []

    @property
    def in_doubt(self) -> bool:
        return bool(self._doubted)

    def announce(
        self, listings: Mapping[str, Listing], changed: Iterable[str], company: Company
    ) -> None:
        """Follow it with `tell`, once the kubelet has had time to hear of it."""
        is_new_catalog = company != self.company or not self._listings
        self.company = company
        for name in sorted(changed):
            before, after = self._listings.pop(name, None), listings.get(name)
            self._doubted.discard(name)
            self._disputed.discard(name)
            if after:
                self._listings[name] = after
                self._published_at[name] = time.monotonic()
                self._publish(name)
            else:
                # Its plugin may outlast it if the keeper is down.
                self._publisher.publish(name, bus_pb2.Resource(name=name).SerializeToString())
                self._publisher.journal.retire(name)
                del self._published_at[name]
            self._untold.append(_Change(name, before, after, time.time()))
            is_new_catalog |= _through_dra(before) != _through_dra(after)
        if is_new_catalog:
            self._publish_catalog()

    def tell(self) -> None:
        """Log what has been announced, and bring `health_since` up to date."""
        changes, self._untold = self._untold, []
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
        names = (name for name, each in self._listings.items() if not each.rule.through_dra)
        if name := min(names, default=None):
            self._lists_asked_for[name] += 1
            self._publish(name)

    def audit(self, believed: Mapping[str, Set[str]] | None, asked_at: float) -> None:
        """A plugin cannot see that another has displaced it, but the kubelet's list shows it.

        One differing reading may be a list on its way. Two in a row are a dispute.
        """
        for name, listing in self._listings.items():
            if self._published_at[name] > asked_at or listing.rule.through_dra:
                continue
            healthy = {i for unit in listing.units if not unit.problem for i in unit.ids}
            if believed is None or healthy == believed.get(name, set()):
                self._doubted.discard(name)
                if name in self._disputed:
                    self._disputed.discard(name)
                    self._publish(name)
            elif name in self._doubted:
                self._disputed.add(name)
                self._publish(name, disputed_at=asked_at)
            else:
                self._doubted.add(name)

    def _publish(self, name: str, disputed_at: float = 0.0) -> None:
        message = resource_message(name, self._listings[name])
        message.disputed_at, message.list_again = disputed_at, self._lists_asked_for[name]
        if not message.through_dra:
            message.contested_paths.extend(sorted(self._contested_paths.get(name, ())))
        self._publisher.publish(name, message.SerializeToString(deterministic=True))
        self.publications += 1

    def _publish_catalog(self) -> None:
        catalog = bus_pb2.Catalog(**self.company._asdict())
        for name, listed in sorted(self._listings.items()):
            (catalog.dra_resources if listed.rule.through_dra else catalog.resources).append(name)
        self._publisher.publish(CATALOG_TOPIC, catalog.SerializeToString())


def _through_dra(listing: Listing | None) -> bool | None:
    return listing.rule.through_dra if listing else None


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
