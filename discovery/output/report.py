"""Discovery's report, which `status`, the probes and the metrics read, and its warnings."""

from dataclasses import dataclass

from chassis.bus import VOLUMES_TOPIC
from chassis.bus.sequence import Journal
from chassis.names import DISCOVERY, Api
from chassis.process.reporter import Reporter
from chassis.process.reports import DiscoveryReport, ResourceReport, SetAsideReport, UnitReport
from chassis.settings import Settings
from discovery.catalog.deciding import Decision
from discovery.catalog.memory import Listing
from discovery.catalog.room import NO_ROOM
from discovery.config.reloading import ConfigInForce
from discovery.hardware.tracker import Tracker
from discovery.holders.claims import pods_among
from discovery.holders.following import HolderFollower
from discovery.holders.staleness import Staleness
from discovery.output import notices
from discovery.output.holders import stale_holders
from discovery.output.volumes import VolumeNews, volume_of
from discovery.pipeline import Pipeline
from discovery.rules.attributes import agreed
from discovery.rules.unit import Notice, Unit


@dataclass
class Report:
    _settings: Settings
    _in_force: ConfigInForce
    _tracker: Tracker
    _kubelet: HolderFollower
    _staleness: Staleness
    _volumes: VolumeNews
    _journal: Journal
    _pipeline: Pipeline

    def __post_init__(self) -> None:
        self._notices: set[Notice] = set()
        self._reported: object = None
        self._sized: Decision | None = None
        self._of_limit: set[Notice] = set()
        self._reporter = Reporter(self._settings.runtime_dir, DISCOVERY, self._content)

    def update(self, pipeline: Pipeline, of_files: set[Notice], publications: int) -> None:
        """Logs the warnings that have come or gone, and writes the report if it has changed."""
        self._pipeline, tracker, holders = pipeline, self._tracker, self._kubelet.holders
        if pipeline.decision is not self._sized:
            self._sized, self._of_limit = pipeline.decision, notices.of_memory_limit(pipeline)
        current = notices.of_hardware(pipeline, tracker.udevd_expected) | of_files | self._of_limit
        current.update(notices.circumstances(tracker, self._kubelet.view, self._in_force))
        current.update(notices.of_volumes(pipeline, self._settings) | self._volumes.links.notices)
        current.update(Notice(*each) for each in self._staleness.file.kept.troubles)
        notices.log_changes(self._notices, current)
        self._notices = current
        news = (
            current,
            pipeline.rules.findings.review.idle_rules,
            pipeline.decision.listings,
            pipeline.decision.undecided,
            publications,
            (self._volumes.reports, self._journal.latest(VOLUMES_TOPIC)),
            (tracker.scans.total(), tracker.scanner.inventory.drift, tracker.udevd_expected),
            self._in_force.reloads.total(),
            holders and (holders.pods, holders.claims, self._kubelet.view.claim_users),
            pipeline.rules.set_aside,
            [each.message for each in self._staleness.affected],
        )
        if news != self._reported:
            self._reported = news
            self._reporter.touch(0)

    def _content(self) -> DiscoveryReport:
        in_force, rules, decision = self._in_force, self._pipeline.rules, self._pipeline.decision
        advice = "".join(each.detail for each in self._of_limit)
        return DiscoveryReport(
            epoch=self._journal.epoch,
            node=self._settings.node_name,
            set_aside=[
                SetAsideReport(rule=each.rule.label, resource=each.rule.title, reason=each.reason)
                for each in rules.set_aside
            ],
            dra_driver=rules.dra_driver,
            undecided=sorted(decision.undecided),
            events="udevd" if self._tracker.udevd_expected else "kernel",
            plugin_directory=str(self._settings.plugin_directory),
            pod_resources_socket=str(self._settings.pod_resources_socket),
            resources={name: self._of(name, each) for name, each in decision.listings.items()},
            volumes=self._volumes.reports,
            idle_rules={rule.label: rule.title for rule in rules.findings.review.idle_rules},
            warnings=[str(notice) for notice in sorted(self._notices)],
            left_out=[
                f"{each}; {advice}" for each in sorted(self._notices) if each.message == NO_ROOM
            ],
            scans=dict(self._tracker.scans),
            drift=self._tracker.scanner.inventory.drift,
            config_errors=in_force.errors,
            started_on_last_good=in_force.started_on_last_good,
            reloads=dict(in_force.reloads),
        )

    def _of(self, resource: str, listing: Listing) -> ResourceReport:
        api = listing.rule.policy.api
        latest = self._journal.latest(VOLUMES_TOPIC if api is Api.VOLUME else resource)
        return ResourceReport(
            sequence=latest.sequence if latest else 0,
            api=api,
            units=[
                self._of_unit(resource, each, volume_of(listing, each)) for each in listing.units
            ],
            stale_holders=stale_holders(self._staleness.affected, resource),
        )

    def _of_unit(self, resource: str, unit: Unit, volume: str) -> UnitReport:
        kubelet, given = self._kubelet, {p: n for p, n in unit.footprint.nodes.items() if n.title}
        holders = kubelet.holders.of(resource, unit.ids) if kubelet.holders else []
        of_volume = (each["pods"] for each in self._volumes.reports if each["name"] == volume)
        holders = next(of_volume, []) or holders
        return UnitReport(
            name=unit.name,
            ids=list(unit.ids),
            problem=unit.problem,
            holders=holders,
            pods=pods_among(holders, kubelet.view),
            device=agreed(each.title for each in given.values()) or unit.name,
            label=unit.label,
            serial=unit.serial,
            paths=sorted(given),
            volume=volume,
        )
