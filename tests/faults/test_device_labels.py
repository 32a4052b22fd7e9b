"""A label is chosen by whoever made or holds the disk."""

import pytest

from chassis.names import MAX_DOMAIN, MAX_NAME
from tests.rigs.databases import Databases, part

HOSTILE = [
    "../../etc/passwd",
    "%(x)s",
    "{x}",
    "a ;b",
    "a\n[program:x]",
    "\x1b[2J\x1b]0;title\x07",
    "\u009b2J\u202e",
    "\ud800",  # is not UTF-8 once udevd has converted it
    "-",
    "",
    "long",
]
INVALID = "a device gives no valid resource name"


@pytest.fixture
def node(service, kubelet, udevd):
    return Databases(service, kubelet, udevd)


def lengthen(udevd, short, long):
    """A GPT label holds only 36 characters."""
    udevd.add_rule(f'ENV{{ID_PART_ENTRY_NAME}}=="{short}", ENV{{ID_PART_ENTRY_NAME}}="{long}"')


def test_a_hostile_label_gives_no_resource_and_one_warning(node, service, disk, udevd):
    lengthen(udevd, "db_long", "db_" + "x" * 200)
    good = disk.plug("db_good")
    node.start(partitions=[{"matcher": "(?s)db_(.*)"}])
    connection, pids = node.wait_until_healthy("good"), service.pids()

    partitions = [disk.plug(f"db_{label}") for label in HOSTILE]
    service.wait_for_status(
        lambda status: sum(INVALID in each for each in status.warnings) == len(HOSTILE),
        "a warning for each label",
    )
    for partition in partitions:
        partition.announce()
    udevd.settle()
    assert len(connection.lists) == 1
    node.assert_healed(good)

    warnings = service.logs(message=INVALID, level="warning")
    for partition in partitions:
        assert sum(f"({partition.node})" in each["detail"] for each in warnings) == 1
    assert [each.name for each in service.status().resources] == [part("good")]
    assert (service.pids(), connection.is_open) == (pids, True)
    assert service.metric("devherd_warnings") >= len(HOSTILE)
    for command in ("status", "check", "logs"):
        output = service.cli(command).stdout
        assert output.replace("\n", "").isprintable()
        assert sum(INVALID in line for line in output.split("\n")) == len(HOSTILE)
        assert "\n[program:x]" not in output


def test_names_too_long_for_a_socket_path_work_and_stay_distinct(node, kubelet, disk, udevd):
    domain = ".".join(["d" * 48] * 5)
    assert len(domain) == MAX_DOMAIN
    partitions = {}
    for end in "ab":
        name = end.rjust(MAX_NAME - len("part-"), "x")
        lengthen(udevd, f"db_{end}", f"db_{name}")
        partitions[name] = disk.plug(f"db_{end}")
    node.start(domain=domain)
    for name, partition in partitions.items():
        resource = f"{domain}/part-{name}"
        kubelet.wait_for_list(resource, [name])
        assert partition.is_reached_by(kubelet.admit(name, resource).answer)
        partition.unplug()
        kubelet.wait_for_list(resource, unhealthy=[name])
