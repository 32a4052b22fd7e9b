"""What a config would offer on this node, worked out without the service. It changes nothing."""

import time
from dataclasses import dataclass

from chassis.settings import Settings
from discovery.catalog.catalog import Catalog, Listing
from discovery.catalog.holders import Holders
from discovery.config.schema import Config
from discovery.main import NO_UDEVD
from discovery.model import Hardware, Notice
from discovery.rules.ruleset import RuleSet
from discovery.sources.history import read_history
from discovery.sources.udev import UdevReader, open_context
from discovery.store import Store
from discovery.survey import Survey


@dataclass(frozen=True)
class Preview:
    rules: RuleSet
    hardware: Hardware
    listings: dict[str, Listing]
    notices: list[Notice]


def preview(config: Config, settings: Settings) -> Preview:
    memory = Store(settings.state_dir).load()
    rules = RuleSet(config, read_history(settings.plugin_directory, memory.rosters))
    reader = UdevReader(open_context(), rules.needs.attributes)
    survey = Survey(rules, reader)
    findings = survey.scan_once()
    # The service's memory settles twins and clashes. With nobody holding, the departed drop out.
    catalog = Catalog(rules.rules, memory, forget_after=0)
    catalog.update(findings.candidates, Holders(asked_at=float("inf")), time.monotonic())
    notices = findings.notices | catalog.notices
    if rules.need_udevd and not reader.udevd_expected():
        notices.add(NO_UDEVD)
    return Preview(rules, survey.hardware, dict(sorted(catalog.listings.items())), sorted(notices))
