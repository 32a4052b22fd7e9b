"""The limit that `check` prints holds, and what does not fit a lower one is refused by name."""

import subprocess
import sys
from pathlib import Path

import pytest

from chassis.process.memory import Budget
from tests.rigs import crowds
from tests.rigs.service import DEVHERD, resource
from tests.rigs.waiting import wait_until

MOST_IDS = 10_000
LARGE_LIBRARIES = {"grpc", "google", "zmq", "yaml", "pydantic", "pyudev", "loguru", "asyncio"}


@pytest.mark.parametrize(
    "command",
    ["status", "explain r0", "devices", "devices null --rule", "logs", "reload", "restart r0"],
)
def test_a_command_that_asks_the_service_loads_no_large_library(service, kubelet, command):
    service.configure(devices=crowds.resources(1)).start().wait_until_ready()
    code = "import sys, devherd.cli; print(devherd.cli.main(), *sys.modules, file=sys.stderr)"
    words = [sys.executable, "-c", code, *command.split()]
    done = subprocess.run(
        words, env=service.environment, capture_output=True, text=True, check=True
    )
    exit_code, *modules = done.stderr.split()
    assert (exit_code, LARGE_LIBRARIES.intersection(modules)) == ("0", set())
    assert "supervisor" not in modules


@pytest.mark.parametrize(
    ("isolation", "count", "ids"),
    [("resource", 1, 1), ("shared", 8, 1), ("resource", 8, MOST_IDS), ("shared", 8, MOST_IDS)],
)
def test_the_figure_has_room_for_two_commands_and_200_scrapes(
    service, kubelet, memory, start_at_figure, isolation, count, ids
):
    service.configure(devices=crowds.resources(count, ids), isolation=isolation)
    start_at_figure()
    crowds.wait_for_lists(kubelet, count, ids)
    kubelet.restart()
    crowds.wait_for_lists(kubelet, count, ids)
    assert "memory" not in str(service.wait_until_ready().warnings)
    assert crowds.scrape_at_once(service, 200) == [200] * 200
    crowds.run_each_twice_at_once(service, memory.wrapper)


def test_the_figure_holds_for_a_batch_of_200_partitions_with_110_pods(
    service, kubelet, new_disk, udevd, memory, start_at_figure
):
    for disk_number, disk in enumerate((new_disk(), new_disk())):
        for each in [disk.create(f"db_{disk_number}_{n}", number=n + 1) for n in range(100)]:
            each.plug()
    udevd.settle()
    service.configure(batchPartitions=[{"name": "all", "matcher": "db_(.*)", "count": 110}])
    start_at_figure().wait_until_ready()
    pods = [f"pod{number}" for number in range(110)]
    for pod in pods:
        assert len(kubelet.admit(pod, resource("batch-all")).answer.devices) == 200
    crowds.at_once(kubelet.start_container, pods)
    service.wait_for_status(lambda status: len(status.resources[0].holders) == 110, "the holders")
    commands = [("status",), ("explain", "batch-all"), ("check", "--against-kubelet")]
    crowds.run_each_twice_at_once(service, memory.wrapper, commands)


def test_the_figure_holds_for_many_ids_through_dra(node, service, memory, start_at_figure):
    node.configure(devices=crowds.resources(1, 4000), resources=[])
    start_at_figure().wait_until_ready()
    assert len(node.pool()) == 4000
    crowds.run_each_twice_at_once(service, memory.wrapper, [("check", "--json")])


def test_ids_that_do_not_fit_are_refused_by_name_and_come_with_a_higher_limit(
    service, kubelet, memory, start_at_figure
):
    service.configure(devices=crowds.resources(1), isolation="shared")
    start_at_figure()
    first = kubelet.wait_for_list(
        resource("r0"), service.wait_until_ready().resources[0].healthy_ids
    )
    service.configure(
        devices=crowds.resources(1) + crowds.resources(64, MOST_IDS)[1:], isolation="shared"
    )
    wanted = f"{resource('r9')}: left out for lack of memory: '/dev/null' (10000 IDs); the memory"
    problems = service.wait_for_status(lambda s: wanted in " ".join(s.problems), "it").problems
    assert f"allow {service.cli_json('check')['memory_mib']}Mi for 64 resources" in str(problems)
    assert first.is_open

    service.configure(devices=crowds.resources(3, MOST_IDS), isolation="shared", forget_after="1ms")
    memory.limit_memory(Budget(shared=True).needed_mib(3) + 150)
    crowds.wait_for_lists(kubelet, 3, MOST_IDS)
    service.wait_until_ready()


def test_ids_that_were_remembered_under_a_higher_limit_do_not_get_it_killed(
    service, kubelet, start_at_figure
):
    service.configure(devices=crowds.resources(8, MOST_IDS), isolation="shared").start()
    service.wait_until_ready()
    catalog = service.state_dir / "catalog.json"
    wait_until(lambda: catalog.exists() and catalog.stat().st_size > 8 * MOST_IDS * 40, "the state")
    service.stop()
    service.configure(devices=crowds.resources(8), isolation="shared")
    start_at_figure().wait_until_ready()
    assert sum(each.total for each in service.status().resources) < 2 * MOST_IDS


def test_under_a_lower_limit_it_serves_and_warns_and_a_large_command_gives_way(
    service, kubelet, memory
):
    service.configure(devices=crowds.resources(1))
    memory.limit_memory(Budget().least_mib(1))
    service.start(wrapper=memory.wrapper).wait_until_ready()
    service.wait_for_warning(f"allow {Budget().needed_mib(1)}Mi for 1 resource")
    for command in (["explain", "r0"], ["devices"], ["status"]):
        assert service.cli(*command, wrapper=memory.wrapper).returncode == 0
    for command in (["check"], ["explain", "r0", "--config", service.config]):
        assert "the memory limit leaves" in service.cli(*command, wrapper=memory.wrapper).stderr
    assert not memory.oom_kills()


def test_a_command_is_the_first_that_the_kernel_would_kill(service, kubelet):
    def score(pid):
        return Path(f"/proc/{pid}/oom_score_adj").read_text()

    service.configure(devices=crowds.resources(1)).start().wait_until_ready()
    words = [DEVHERD, "status", "--watch"]
    with subprocess.Popen(words, env=service.environment, stdout=subprocess.PIPE) as command:
        command.stdout.readline()
        scores = score(command.pid), score(service.process.pid)
        command.kill()
    assert scores == ("1000\n", score("self"))


def test_a_large_held_resource_that_does_not_fit_keeps_no_other_from_starting(
    service, kubelet, memory
):
    service.configure(
        devices=[*crowds.resources(3), crowds.resources(4, 8000)[3]], isolation="shared"
    )
    service.start().wait_until_ready()
    kubelet.admit("holder", resource("r3"))
    catalog = service.state_dir / "catalog.json"
    wait_until(lambda: catalog.exists() and b"/r3" in catalog.read_bytes(), "the state")
    service.stop()
    memory.limit_memory(110)
    service.start(wrapper=memory.wrapper)
    crowds.wait_for_lists(kubelet, 3)
    service.wait_for_status(lambda status: "r3: not started" in str(status.problems), "the refusal")


def test_a_move_to_dra_that_does_not_fit_is_refused_by_name(node, service, start_at_figure):
    small, large = {**crowds.resources(1)[0], "api": "dra"}, crowds.resources(3, MOST_IDS)[1:]
    node.configure(devices=[small, *large], api="device-plugin")
    start_at_figure().wait_until_ready()
    node.configure(devices=[small, *large])
    wanted = f"{resource('r2')}: left out for lack of memory"
    service.wait_for_status(lambda status: wanted in str(status.problems), "the refusal")
    service.wait_for_status(
        lambda status: not any(each.out_of_sync for each in status.resources), "sync"
    )
    assert len(node.pool()) == 1
