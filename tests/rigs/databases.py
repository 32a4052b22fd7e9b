"""A node that offers each partition labelled db_NAME, seen as its kubelet and operator see it."""

from chassis.names import DISCOVERY
from tests.rigs.service import resource

RULES = [{"matcher": "db_(.*)"}]


def part(name):
    return resource(f"part-{name}")


class Databases:
    def __init__(self, service, kubelet, udevd):
        self.service, self.kubelet, self.udevd = service, kubelet, udevd

    def start(self, *, wrapper=(), **config):
        self.udevd.settle()
        self.service.configure(**{"partitions": RULES, **config}).start(wrapper=wrapper)
        self.service.wait_until_ready()

    @property
    def discovery(self):
        return self.service.pid(DISCOVERY)

    def wait_until_healthy(self, name):
        return self.kubelet.wait_for_list(part(name), [name])

    def wait_until_unhealthy(self, name, reason=""):
        def says_why(status):
            units = (u for each in status.resources if each.name == part(name) for u in each.units)
            return any(unit["problem"] and reason in unit["problem"] for unit in units)

        self.service.wait_for_status(says_why, f"{name} to be unhealthy with {reason!r}")
        return self.kubelet.wait_for_list(part(name), unhealthy=[name])

    def wait_for_scan(self, cause):
        self.service.wait_for_status(
            lambda status: status.discovery["scans"].get(cause), f"a scan for {cause}"
        )

    def assert_healed(self, partition):
        """The list is true, a pod gets this very partition, and the next changes arrive too."""
        name = partition.label.removeprefix("db_")
        self.wait_until_healthy(name)
        assert partition.is_reached_by(self.kubelet.admit("probe", part(name)).answer)
        self.kubelet.delete_pod("probe")
        partition.unplug()
        self.wait_until_unhealthy(name)
        partition.plug()
        self.wait_until_healthy(name)
