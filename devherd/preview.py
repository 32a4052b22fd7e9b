"""What a config would offer on this node, worked out without the service. It changes nothing."""

import time
from dataclasses import dataclass

from chassis.settings import Settings
from discovery.catalog.catalog import Catalog, Listing
from discovery.catalog.holders import Holders
from discovery.config.schema import Config
from discovery.migration import migrate
from discovery.model import Hardware, Notice
from discovery.notices import NO_UDEVD
from discovery.rules.base import Needs
from discovery.rules.findings import Findings
from discovery.rules.ruleset import RuleSet
from discovery.sources.gpus import look_at_gpus
from discovery.sources.history import read_history
from discovery.sources.records import RecordOwners
from discovery.sources.udev import UdevReader, open_context
from discovery.store import Store
from discovery.survey import Survey


@dataclass(frozen=True)
class Preview:
    rules: RuleSet
    hardware: Hardware
    findings: Findings
    listings: dict[str, Listing]
    notices: list[Notice]


def preview(config: Config, settings: Settings, *, also: Needs | None = None) -> Preview:
    """`also` is what to read beyond the rules' needs."""
    memory = Store(settings.state_dir).load()
    rules = RuleSet(
        config,
        read_history(settings.plugin_directory, memory.rosters),
        allow_host_use=settings.allows_host_use,
    )
    reader = UdevReader(open_context(), RecordOwners(memory.udev_records))
    survey = Survey(rules, reader, settings.kubelet_root)
    survey.adopt(rules, also=also)
    if rules.needs.gpus:
        survey.take_gpus(look_at_gpus(settings))
    findings = survey.scan_once()
    migrate(memory, survey.hardware.devices, findings.candidates, None)
    # The service's memory settles twins and clashes. With nobody holding, the departed drop out.
    catalog = Catalog(rules.rules, memory, forget_after=0)
    nobody = Holders(asked_at=float("inf"))
    catalog.update(findings.candidates, nobody, time.monotonic(), findings.undecided)
    notices = findings.notices | catalog.notices
    if survey.needs_udevd and not reader.udevd_expected():
        notices.add(NO_UDEVD)
    return Preview(
        rules, survey.hardware, findings, dict(sorted(catalog.listings.items())), sorted(notices)
    )
