"""A container with a read-only root, and only the mounts that generic-device-plugin needs."""

import json
import os
import shlex

import pytest

from tests.rigs.crowds import resources
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until


def container(kubelet, *, has_shm, writable=()):
    plugins = kubelet.plugin_directory
    lines = [
        *(f"mount --bind {each} {each}" for each in (plugins, *writable)),
        *["mount -t tmpfs shm /dev/shm"] * has_shm,
        *(
            f"mount --rbind {each} {each}; mount -o remount,bind,ro {each}"
            for each in ("/run", "/tmp", "/var", "/usr", shlex.quote(os.getcwd()))
        ),
    ]
    return ["unshare", "--mount", "sh", "-ec", "; ".join([*lines, 'exec "$@"']), "sh"]


def in_container(service):
    return ["nsenter", "--mount", f"--target={service.process.pid}"]


@pytest.fixture
def old_pod(root, service):
    service.configure(devices=resources(1))
    del service.environment["DEVHERD_STATE_DIR"]
    # As the image has them.
    service.environment |= dict.fromkeys(("DEVHERD_RUNTIME_DIR", "TMPDIR"), "/run/devherd")
    return service


@pytest.mark.parametrize("has_shm", [True, False])
def test_it_serves_and_the_commands_find_it(old_pod, kubelet, has_shm):
    old_pod.start(wrapper=container(kubelet, has_shm=has_shm))
    wait_until(lambda: kubelet.devices(resource("r0")), "the list")
    assert kubelet.admit("pod", resource("r0")).answer.devices[0].host_path == "/dev/null"
    kubelet.restart()
    inside = in_container(old_pod)
    wait_until(lambda: not old_pod.cli("status", wrapper=inside).returncode, "readiness")
    assert old_pod.cli_json("explain", "r0", wrapper=inside)["live"]
    assert old_pod.cli("restart", "discovery", wrapper=inside).returncode == 0
    assert json.loads(old_pod.cli("logs", wrapper=inside).stdout.splitlines()[0])["message"]
    assert old_pod.stop() == 0
    assert not old_pod.logs(message="cannot save the state")
    assert all(each.name.startswith("kubelet") for each in kubelet.plugin_directory.iterdir())


def test_a_runtime_directory_of_the_users_choice_is_enough(old_pod, kubelet):
    old_pod.runtime.path.mkdir()
    wrapper = container(kubelet, has_shm=False, writable=[old_pod.runtime])
    old_pod.start("--runtime-dir", str(old_pod.runtime), wrapper=wrapper).wait_until_ready()
