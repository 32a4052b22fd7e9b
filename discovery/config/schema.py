"""The top level of a config."""

from discovery.config.native import NativeResource
from discovery.config.section import Section
from discovery.config.udev_manager import Partitions
from discovery.config.values import Domain, Duration

# Each is a process of about 7.5 MiB.
MAX_RESOURCES = 256

RULE_LISTS = ("resources", "partitions")
# A file with none of these may have been written for another tool.
NATIVE_KEYS = ("resources", "reconcile_interval", "forget_after")


class Config(Section):
    domain: Domain | None = None
    reconcile_interval: Duration = 60.0
    forget_after: Duration = 3600.0
    resources: list[NativeResource] = []
    partitions: list[Partitions] = []
