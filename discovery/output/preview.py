"""What a config would offer on this node, worked out without the service. It changes nothing."""

import pkgutil
import time
from typing import NamedTuple

from chassis.kubelet.labels import read_labels
from chassis.kubelet.runtime import cdi_support, read_node_info
from chassis.process.cgroup import memory_limit_mib
from chassis.process.memory import Budget
from chassis.process.reports import VolumeReport
from chassis.settings import Settings
from chassis.state.volumes import read_volumes
from discovery.catalog.holders import Holders
from discovery.config.schema import Config
from discovery.hardware.scanner import Scanner
from discovery.hardware.udev import UdevReader, open_context
from discovery.hardware.view import Hardware, Needs
from discovery.hardware.volumes import Volumes
from discovery.holders.history import read_history
from discovery.output.store import Store
from discovery.output.volumes import volume_reports
from discovery.pipeline import Pipeline
from discovery.rules.node_selectors import ThisNode
from discovery.rules.ruleset import RuleSet


class Preview(NamedTuple):
    pipeline: Pipeline
    hardware: Hardware
    has_udevd: bool
    volumes: list[VolumeReport]


def preview(config: Config, settings: Settings, *, also: Needs | None = None) -> Preview:
    """`also` is what to read beyond the rules' needs."""
    store = Store(settings.state_dir)
    history = read_history(settings.plugin_directory, store.memory.resources.keys())
    # Before devherd runs here, it is of more use to see what each entry would give.
    labels = read_labels(settings.runtime_dir) or store.node_labels
    node = ThisNode(labels) if labels else None
    rules = RuleSet.of(config, history, allow_host_use=settings.allows_host_use, node=node)
    reader = UdevReader(open_context(), store.records)
    scanner = Scanner(reader, settings.kubelet_root, store.volume_places)
    scanner.adopt(rules.needs | (also or Needs()))
    followers = {role: pkgutil.resolve_name(n)(settings) for role, n in rules.followers.items()}
    questions = rules.needs.questions
    scanner.take_reports({role: each.for_command(questions) for role, each in followers.items()})
    if rules.needs.cdi:
        scanner.take_cdi_support(cdi_support(read_node_info(settings.runtime_dir)))
    scanner.scan_once()
    stored = read_volumes(settings.state_dir)
    scanner.take_volumes(Volumes(stored.by_name if stored else {}))
    # The service's memory settles twins and clashes. With nobody holding, the departed drop out.
    budget = Budget(memory_limit_mib(), settings.is_shared, rules.helpers(settings))
    pipeline = Pipeline(rules, store.memory, forget_after=0, budget=budget)
    pipeline.turn(scanner.hardware, None, Holders(asked_at=float("inf")), time.monotonic())
    return Preview(pipeline, scanner.hardware, reader.udevd_expected(), volume_reports(scanner))
