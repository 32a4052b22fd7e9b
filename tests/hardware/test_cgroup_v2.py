"""The memory limit under cgroup v2, where one kill takes the whole container."""

import contextlib
import json
from pathlib import Path

import pytest

from chassis.process.memory import Budget
from tests.rigs import crowds
from tests.rigs.cgroups import GuestCgroup
from tests.rigs.service import resource

CONFIG = {"devices": crowds.resources(1)}


@pytest.fixture
def memory(service, kubelet):
    assert Path("/proc/self/cgroup").read_text() == "0::/\n"
    service.stop()
    service.configure(**CONFIG)
    with contextlib.closing(GuestCgroup(kubelet.root.parent, "memory")) as cgroup:
        try:
            yield cgroup
            assert not cgroup.oom_kills()
        finally:
            service.stop()


def test_under_too_low_a_limit_it_exits_with_the_figure(service, memory):
    memory.limit_memory(20)
    done = service.cli("run", wrapper=memory.wrapper)
    wanted = f"the memory limit of 20Mi is too small; allow {Budget().needed_mib(1)}Mi"
    assert wanted in json.loads(done.stderr)["message"]


def test_the_figure_has_room_for_commands_and_what_does_not_fit_is_refused(service, memory):
    memory.limit_memory(service.cli_json("check")["memory_mib"])
    # So that the cgroup is charged for the libraries, as a container is.
    Path("/proc/sys/vm/drop_caches").write_text("1")
    service.start(wrapper=memory.wrapper).wait_until_ready()
    crowds.run_each_twice_at_once(
        service, memory.wrapper, [("status",), ("explain", "r0"), ("check",)]
    )

    service.configure(devices=[*crowds.resources(1), *crowds.resources(8, 10_000)[1:]])
    wanted = f"{resource('r7')}: left out for lack of memory"
    service.wait_for_status(lambda status: wanted in str(status.problems), "the refusal")
    assert not service.logs(message="process exited")
