"""A memory limit that is too small is told of, instead of being found by the OOM killer."""

import json
import os

import pytest

from chassis.process.cgroup import MIB, memory_limit_mib
from chassis.process.memory import Budget
from discovery.config.source import ConfigText
from discovery.kinds.table import adapted, least_needed
from tests.rigs.service import resource

DEVICES = [{"name": name, "groups": []} for name in ("aa", "bb", "cc")]


@pytest.fixture
def start_limited(new_cgroup, service):
    cgroup = new_cgroup("memory")

    def start(mib, *arguments):
        cgroup.limit_memory(mib)
        return service.start(*arguments, wrapper=cgroup.wrapper)

    return start


def test_under_the_stock_20mi_it_exits_with_the_figure(service, start_limited, folder):
    service.configure(devices=DEVICES)
    with open("/dev/termination-log", "w+") as termination_log:  # Our /dev is private.
        try:
            assert start_limited(20).process.wait(30) == 1
        finally:
            os.unlink(termination_log.name)
        told = termination_log.read()
    needed = service.cli_json("check")["memory_mib"]
    assert f"the memory limit of 20Mi is too small; allow {needed}Mi for 3 resources, or" in told
    assert [record["message"] for record in service.logs()] == [told]
    assert f"allow {needed}Mi for 3 resources" in service.cli("check").stdout


@pytest.mark.parametrize("isolation", ["resource", "shared"])
def test_the_figure_that_check_prints_is_enough(service, kubelet, start_limited, isolation):
    service.configure(devices=DEVICES, isolation=isolation)
    status = start_limited(service.cli_json("check")["memory_mib"]).wait_until_ready()
    assert len(status.resources) == 3
    assert not service.logs(message="process exited")


def test_a_later_resource_that_would_not_fit_is_reported_not_started(
    service, kubelet, disk, start_limited
):
    service.configure(partitions=[{"matcher": "db_(.*)"}], forget_after="1ms")
    start_limited(Budget().least_mib(1))
    first = disk.plug("db_z")
    connection = kubelet.wait_for_list(resource("part-z"), ["z"])
    disk.plug("db_a")
    wanted = "example.com/part-a: not started: the memory limit"
    status = service.wait_for_status(lambda s: wanted in str(s.problems), "the refusal")
    assert f"allow {Budget().needed_mib(2)}Mi for 2 resources" in status.problems[0]
    assert (service.pid(resource("part-a")), connection.is_open) == (None, True)
    first.unplug()
    kubelet.wait_for_list(resource("part-a"), ["a"])


@pytest.mark.parametrize(
    ("membership", "mount", "files", "limit"),
    [
        ("0::/", "/ {} rw - cgroup2 cgroup rw", {"memory.max": 20 * MIB}, 20),
        ("0::/", "/ {} rw - cgroup2 cgroup rw", {"memory.max": "max"}, None),
        (
            "0::/pod/main",
            "/ {} rw shared:9 - cgroup2 cgroup rw",
            {"pod/main/memory.max": "max", "pod/memory.max": 64 * MIB, "other/memory.max": 1},
            64,
        ),
        (
            "4:memory:/pod/main",
            "/pod/main {} rw - cgroup cgroup rw,memory",
            {
                "memory.limit_in_bytes": 2**63,
                "memory.stat": f"a 1\nhierarchical_memory_limit {MIB}",
            },
            1,
        ),
        ("4:memory:/", "/ {} rw - cgroup cgroup rw,memory", {"memory.limit_in_bytes": 2**63}, None),
    ],
)
def test_the_limit_is_read_under_both_cgroup_versions(tmp_path, membership, mount, files, limit):
    (tmp_path / "cgroup").write_text(f"{membership}\n")
    (tmp_path / "mountinfo").write_text(f"30 25 0:26 {mount.format(tmp_path / 'fs')}\n")
    for name, content in files.items():
        (tmp_path / "fs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "fs" / name).write_text(f"{content}\n")
    assert memory_limit_mib(tmp_path) == limit


def test_entries_for_some_nodes_only_do_not_count_before_the_start():
    entries = [{"name": "a"}, {"name": "b", "nodeSelector": {"zone": "b"}}]
    text = json.dumps({"resources": entries, "gpus": {"nodeSelector": {"gpu": "yes"}}})
    assert least_needed(adapted(ConfigText("config", text), None)) == (1, [], True)
