"""What discovery has to say of its own circumstances, and saying each thing once."""

from collections.abc import Iterator

from loguru import logger

from discovery.model import Notice
from discovery.reloading import ConfigInForce
from discovery.sources.kubelet import POD_RESOURCES, KubeletView
from discovery.tracking import Tracker

NO_UDEVD = Notice(
    "udevd not found; using sysfs and kernel events",
    "labels come from the kernel, host paths are kernel nodes, and disks' signatures are not seen. "
    "In a container, mount the host's /run/udev",
)
DEAF = Notice(
    "no events arrive from udevd",
    "changes are noticed late. Check that udevd runs; "
    "a container needs the host's network (hostNetwork: true) and all of /run/udev",
)


def circumstances(
    tracker: Tracker, kubelet: KubeletView, config: ConfigInForce
) -> Iterator[Notice]:
    if tracker.survey.needs_udevd and not tracker.udevd_expected:
        yield NO_UDEVD
    if tracker.survey.inventory.deaf:
        yield DEAF
    if tracker.events.failure:
        yield Notice("cannot listen for device events", tracker.events.failure)
    if kubelet.source != POD_RESOURCES and kubelet.why_not_pod_resources:
        message = "no pod-resources API; holders come from the kubelet's checkpoint"
        yield Notice(message, kubelet.why_not_pod_resources)
    for error in config.errors:
        yield Notice("the config is bad; the last good one is in force", error)
    if keys := config.awaiting_restart:
        yield Notice("a change of the config needs a restart", ", ".join(keys))


def log_changes(before: set[Notice], after: set[Notice]) -> None:
    for notice in sorted(before ^ after):
        log = logger.bind(resource=notice.resource) if notice.resource else logger
        if notice in after:
            log.bind(detail=notice.detail).warning(notice.message)
        else:
            log.info("warning cleared", warning=notice.message, detail=notice.detail)
