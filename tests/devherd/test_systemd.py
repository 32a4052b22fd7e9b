"""deploy/devherd.service under a real systemd, with its hardening in force."""

import contextlib
import json
import os
from pathlib import Path

import pytest

from chassis.names import process_name
from chassis.state.volumes import LINKS
from tests.conftest import leave_out
from tests.rigs import cdi, claims
from tests.rigs.api_objects import NODE
from tests.rigs.api_server import ApiServer
from tests.rigs.folders import remove_folder
from tests.rigs.kubelet import Kubelet
from tests.rigs.plugin_watcher import PluginWatcher
from tests.rigs.service import DOMAIN, NO_PERIODIC_SCAN, resource
from tests.rigs.systemd import PROGRAM, Systemd
from tests.rigs.waiting import wait_until

UNIT = "devherd.service"
KUBELET_ROOT = Path("/var/lib/kubelet")
EARLY, LATE = resource("part-early"), resource("part-late")
CLAIMED = {
    "name": "claimed",
    "api": "dra",
    "match": {"subsystem": "block", "properties": {"ID_PART_ENTRY_NAME": "claimed"}},
}


@pytest.fixture
def api(folder):
    with contextlib.closing(ApiServer(folder)) as made:
        yield made


@pytest.fixture
def systemd(udevd, disk, api, folder):
    if not os.path.exists(PROGRAM):
        leave_out("kernel", "it needs the package systemd")
    with contextlib.closing(Systemd(folder)) as made:
        config = {"partitions": [{"matcher": "unit_(.*)"}], "resources": [CLAIMED]}
        made.write(
            "etc/devherd/config.yaml", json.dumps({"domain": DOMAIN, **NO_PERIODIC_SCAN, **config})
        )
        made.write(
            "etc/default/devherd", f"DEVHERD_KUBECONFIG={api.kubeconfig}\nDEVHERD_NODE_NAME={NODE}"
        )
        yield made


@contextlib.contextmanager
def running_kubelet():
    kubelet = Kubelet(KUBELET_ROOT)
    kubelet.start()
    try:
        with contextlib.closing(PluginWatcher(KUBELET_ROOT)) as watcher:
            watcher.start()
            yield kubelet, watcher
    finally:
        kubelet.stop()


def test_the_unit_serves_a_new_node_from_boot_to_stop(systemd, disk, api):
    """One boot for all of it, since a boot takes seconds."""
    disk.plug("unit_early")
    wait_until(disk.partitions[1].link.exists, "udevd")
    systemd.boot()
    assert systemd.show(UNIT, "ActiveState") == "active"
    assert f"{process_name(EARLY)}.report" in systemd.journal("ls")
    status = systemd.run("cat", f"/proc/{systemd.show(UNIT, 'MainPID')}/status")
    assert {"CapEff:\t0000000000000000", "Seccomp:\t2"} <= set(status.splitlines())

    with running_kubelet() as (kubelet, watcher):
        kubelet.wait_for_list(EARLY, ["early"])
        late, claimed = disk.plug("unit_late"), disk.plug("claimed")
        kubelet.wait_for_list(LATE, ["late"])
        assert late.is_reached_by(kubelet.admit("pod", LATE).answer)

        [device] = wait_until(lambda: claims.pool(api), "a slice")
        claim = claims.allocate(api, "mine", device)
        ids = claims.cdi_ids(watcher.wait_for_driver().prepare(claim)[claim.uid], None)
        numbers = cdi.device_numbers(systemd.run_dir / "cdi", ids)
        assert list(numbers.values()) == [claimed.device_number]

        systemd.run("systemctl", "reload", UNIT)
        assert "1 claim prepared" in systemd.run("devherd", "status")

    # As `kubeadm reset` does. The unit's writable paths are mounts, which go with them.
    remove_folder(KUBELET_ROOT / "device-plugins")
    wait_until(lambda: systemd.show(UNIT, "NRestarts") == "1", "devherd to start afresh")
    systemd.run("systemctl", "start", UNIT)
    with running_kubelet() as (kubelet, _):
        kubelet.wait_for_list(LATE, ["late"])
        assert list(KUBELET_ROOT.glob("*/devherd*.sock"))
        systemd.run("mkdir", "-p", LINKS)
        systemd.run("ln", "--symbolic", "/dev/null", f"{LINKS}/as-a-kill-leaves-it")
        systemd.run("systemctl", "stop", UNIT)
        assert not systemd.run("ls", LINKS)
        assert list(KUBELET_ROOT.glob("*/devherd*.sock")) == []
    assert (systemd.show(UNIT, "Result"), systemd.show(UNIT, "ExecMainStatus")) == ("success", "0")

    messages = [json.loads(line)["message"] for line in systemd.journal("devherd")]
    assert "config reloaded" in messages
    assert "crashed" not in messages
    assert messages[-1] == "stopped"
