"""What discovery has to say of its own circumstances, and saying each thing once."""

from collections.abc import Iterator

from loguru import logger

from chassis.names import Api
from chassis.settings import Settings
from discovery.config.reloading import ConfigInForce
from discovery.hardware.tracker import Tracker
from discovery.holders.kubelet import POD_RESOURCES, KubeletView
from discovery.pipeline import Pipeline
from discovery.rules.ruleset import RuleSet
from discovery.rules.unit import Notice

NO_UDEVD = Notice(
    "udevd not found; using sysfs and kernel events",
    "labels come from the kernel, and host paths are kernel nodes. "
    "In a container, mount the host's /run/udev",
)
DEAF = Notice(
    "no events arrive from udevd",
    "changes are noticed late. Check that udevd runs; "
    "a container needs the host's network (hostNetwork: true) and all of /run/udev",
)
LOW_LIMIT = "devherd needs more memory"


def of_hardware(pipeline: Pipeline, has_udevd: bool) -> set[Notice]:
    lacks_udevd = pipeline.rules.needs.udevd and not has_udevd
    return pipeline.notices | ({NO_UDEVD} if lacks_udevd else set())


def of_memory_limit(pipeline: Pipeline) -> set[Notice]:
    if (limit := pipeline.budget.limit_mib) is None:
        return set()
    budget, plugins = pipeline.sizing()
    if budget.needed_mib(plugins) <= limit:
        return set()
    return {Notice(LOW_LIMIT, budget.shortfall(plugins))}


def of_volumes(pipeline: Pipeline, settings: Settings) -> set[Notice]:
    if settings.uses_cluster or not pipeline.rules.families(Api.VOLUME):
        return set()
    detail = "that takes the API server; pass --node-name or --kubeconfig, and no --cluster false"
    return {Notice("no volume is made", detail)}


def circumstances(
    tracker: Tracker, kubelet: KubeletView, config: ConfigInForce
) -> Iterator[Notice]:
    if tracker.scanner.inventory.deaf:
        yield DEAF
    if tracker.events.failure:
        yield Notice("cannot listen for device events", tracker.events.failure)
    if kubelet.source != POD_RESOURCES and kubelet.why_not_pod_resources:
        message = "no pod-resources API; holders come from the kubelet's checkpoint"
        yield Notice(message, kubelet.why_not_pod_resources)
    yield from (Notice(*each) for each in config.last_good.troubles)
    for error in config.errors:
        yield Notice("the config is bad; the last good one is in force", error)
    if keys := config.awaiting_restart:
        yield Notice("a change of the config needs a restart", ", ".join(keys))


def log_choices(rules: RuleSet) -> None:
    if chosen := rules.chosen_domain:
        logger.info("no domain is given", domain=chosen[0], reason=chosen[1])
    for resource in rules.reserved:
        reason = "externalResourceProvider is not true"
        logger.info("virt-handler serves this resource", resource=resource, reason=reason)


def log_changes(before: set[Notice], after: set[Notice]) -> None:
    for notice in sorted(before ^ after):
        log = logger.bind(resource=notice.resource) if notice.resource else logger
        if notice in after:
            log.bind(detail=notice.detail).warning(notice.message)
        else:
            log.info("warning cleared", warning=notice.message, detail=notice.detail)
