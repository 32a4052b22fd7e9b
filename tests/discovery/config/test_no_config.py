"""Running before there is a config, and when its file has been emptied."""

import os
import signal

import pytest

from discovery.config.source import DEFAULT_PATHS
from tests.rigs.service import resource


def test_a_config_is_awaited_and_an_emptied_one_withdraws_nothing(service, kubelet, sticks):
    if any(map(os.path.exists, DEFAULT_PATHS[:-1])):
        pytest.skip("this machine has a config of its own")
    folder, device_id = service.config.parent, sticks.plug("tty0")
    assert "cannot read the config" in service.cli("check").stderr  # It is named.
    del service.environment["DEVHERD_CONFIG"]
    assert service.cli_json("check", cwd=folder)["resources"] == []
    service.start(cwd=folder).wait_until_ready()
    assert service.cli_json("devices", "null")["node"] == "/dev/null"

    service.configure(resources=[sticks.rule("tty")])
    kubelet.wait_for_list(resource("tty"), [device_id])

    def keeps_its_resource():
        service.wait_for_warning("the config is empty")
        return service.cli("explain", "tty").returncode == 0

    service.config.write_text("")
    assert keeps_its_resource()
    os.kill(old := service.pid("discovery"), signal.SIGKILL)
    service.wait_for_new_pid("discovery", old)
    service.wait_for_status(
        lambda status: status.discovery and status.discovery["started_on_last_good"], "a respawn"
    )
    service.stop()
    service.start(cwd=folder)
    assert keeps_its_resource()

    service.configure(resources=[])
    service.wait_for_log(message="config reloaded", removed=resource("tty"))
