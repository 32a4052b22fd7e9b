"""Live reload, and the last good config."""

import json
import signal

import pytest

from tests.rigs.service import resource
from tests.rigs.waiting import wait_until


def rule(name, node=None, **options):
    return {"name": name, "match": {"path": f"/dev/{node or name}"}, **options}


FIRST = [rule("zero"), rule("null"), rule("full")]
SECOND = [rule("zero"), rule("null", shares=2), rule("random")]


@pytest.fixture
def running(service, kubelet):
    service.configure(resources=FIRST).start().wait_until_ready()
    return service


def wait_for_second(service, kubelet):
    kubelet.wait_for_list(resource("random"), ["random"])
    kubelet.wait_for_list(resource("null"), ["null", "null#1"])
    wait_until(lambda: not service.pid(resource("full")), "the removed resource's plugin to go")


def test_a_changed_file_is_taken_up_and_the_rest_keep_process_and_stream(running, kubelet):
    streams = [kubelet.manager.connection(resource(name)) for name in ("zero", "null")]
    pids = running.pids()
    del pids["example.com_full"]
    running.configure(resources=SECOND)
    wait_for_second(running, kubelet)
    assert pids.items() <= running.pids().items()
    assert [(each.is_open, len(each.lists)) for each in streams] == [(True, 1), (True, 2)]
    running.wait_for_log(
        message="config reloaded", added=resource("random"), removed=resource("full")
    )
    wait_until(
        lambda: running.metric("devherd_config_reloads_total", result="ok") == 1, "the count"
    )


def test_a_config_maps_swap_of_links_is_taken_up(service, kubelet, folder):
    def publish(version, rules):
        (folder / version).mkdir()
        service.config = folder / version / "config.yaml"
        service.configure(resources=rules)
        (folder / "..data_tmp").symlink_to(version)
        (folder / "..data_tmp").replace(folder / "..data")

    publish("..v1", FIRST)
    (folder / "config.yaml").symlink_to("..data/config.yaml")
    service.start("--config", "config.yaml", cwd=folder).wait_until_ready()
    publish("..v2", SECOND)
    wait_for_second(service, kubelet)


def test_sighup_reloads_and_restarts_nothing(running):
    pids = running.pids()
    running.process.send_signal(signal.SIGHUP)
    running.wait_for_log(message="config reloaded", added="", changed="", removed="")
    assert running.pids() == pids


def test_the_command_prints_what_changed(running):
    assert "no resource has changed" in running.cli("reload").stdout
    running.configure(resources=SECOND, isolation="shared")
    running.wait_for_warning("a change of the config needs a restart: isolation")
    # The watch was quicker than the operator, who still wants to know what their edit did.
    assert running.cli("reload").stdout.splitlines() == [
        "added example.com/random",
        "changed example.com/null",
        "removed example.com/full",
        "isolation takes effect at the next start",
    ]


@pytest.mark.parametrize(
    "damage", ["", "resources: [", "domain: a.b\nresources: [{nmae: x}]", None]
)
def test_a_bad_file_changes_nothing_and_is_reported_until_it_is_mended(running, kubelet, damage):
    streams = list(kubelet.manager.connections)
    if damage is None:
        running.config.unlink()
    else:
        running.config.write_text(damage)
    running.wait_for_warning("the config is bad", while_ready=True)
    assert running.metric("devherd_config_valid") == 0
    done = running.cli("reload")
    assert (done.returncode, str(running.config) in done.stderr) == (2, True)
    assert all(each.is_open and len(each.lists) == 1 for each in streams)
    running.configure(resources=SECOND)
    wait_for_second(running, kubelet)
    wait_until(lambda: running.metric("devherd_config_valid") == 1, "the gauge")


def test_a_half_written_file_is_not_read_although_it_is_valid(running, kubelet):
    full = kubelet.manager.connection(resource("full"))
    with running.config.open("w", buffering=1) as file:
        file.write(f"domain: example.com\nresources:\n- {json.dumps(FIRST[0])}\n")
        assert "still being written" in running.cli("reload").stderr
        file.writelines(f"- {json.dumps(each)}\n" for each in (*FIRST[1:], rule("random")))
    kubelet.wait_for_list(resource("random"), ["random"])
    assert (full.is_open, len(full.lists)) == (True, 1)


def test_a_restart_onto_a_bad_file_serves_the_last_good_one_and_is_not_ready(running, kubelet):
    running.configure(resources=SECOND)
    kept = running.state_dir / "config.json"
    wait_until(lambda: kept.exists() and "random" in kept.read_text(), "the copy")
    running.stop()
    running.config.write_text("resources: [")
    running.start()
    wait_for_second(running, kubelet)
    code, body = running.http("/readyz")
    assert (code, f"started on the last good config: {running.config}:" in body) == (503, True)
    running.configure(resources=FIRST).wait_until_ready()

    running.stop()
    running.config.write_text("resources: [")
    other = running.config.with_name("other.yaml")
    other.write_text("resources: [")
    assert running.cli("run", "--config", other).returncode == 2
    kept.write_text(json.dumps({**json.loads(kept.read_text()), "format": 2}))
    assert running.cli("run").returncode == 2


def test_format_1_of_the_last_good_config_loads(service, kubelet):
    service.state_dir.mkdir()
    text = "domain: example.com\\nresources: [{name: zero, match: {path: /dev/zero}}]"
    stored = f'{{"format": 1, "file": "{service.config}", "text": "{text}"}}'
    (service.state_dir / "config.json").write_text(stored)
    service.start()
    kubelet.wait_for_list(resource("zero"), ["zero"])


def test_hardware_that_moves_to_another_resource_waits_for_its_pod(running, kubelet):
    kubelet.admit("old", resource("zero"))
    running.configure(resources=[rule("renamed", "zero")])
    kubelet.wait_for_list(resource("renamed"), unhealthy=["zero"])
    kubelet.delete_pod("old")
    kubelet.wait_for_list(resource("renamed"), ["zero"])


def test_a_config_from_a_variable_cannot_be_reloaded(service, kubelet):
    service.environment["CONFIG"] = service.configure(resources=FIRST).config.read_text()
    service.start("--config", "env:CONFIG").wait_until_ready()
    done = service.cli("reload")
    assert (done.returncode, "restart to change it" in done.stderr) == (2, True)
