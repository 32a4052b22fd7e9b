"""The plugin directory is replaced or busy, or cannot be watched."""

import socket
import subprocess

import pytest

from tests.conftest import leave_out
from tests.rigs import kubelet_faults as faults
from tests.rigs.footprint import watched_inodes
from tests.rigs.hangs import frozen
from tests.rigs.healing import Offered, start_offering
from tests.rigs.waiting import wait_until

USER_NAMESPACE = ["unshare", "--user", "--map-root-user", "--mount"]


def in_namespace(shell_code):
    """A wrapper that first runs `shell_code` in user and mount namespaces of its own."""
    if subprocess.run([*USER_NAMESPACE, "true"], capture_output=True, check=False).returncode:
        leave_out("kernel", "it needs user namespaces")
    return [*USER_NAMESPACE, "sh", "-ec", f'{shell_code}; exec "$@"', "sh"]


def wait_until_watched(service, offered):
    """A slow timer would heal without the watch, so ask the kernel."""
    inode = offered.kubelet.plugin_directory.stat().st_ino
    wait_until(lambda: inode in watched_inodes(service.pid(offered.name)), "the new watch")


@pytest.mark.parametrize(
    "fault", [faults.rename_directory, faults.remove_directory, faults.rename_root]
)
def test_a_directory_that_is_made_anew_is_watched(service, kubelet, sticks, fault):
    offered = Offered(kubelet, sticks)
    old = start_offering(service, offered)
    pid = service.pid(offered.name)
    fault(kubelet)
    service.wait_for_log(message="waiting for the kubelet")
    wait_until(lambda: not old.is_open, "the old stream to end")
    kubelet.restart()
    wait_until_watched(service, offered)
    connection = offered.prove_healed()

    # Now everything arrives in one read, and deletions come with combined masks.
    with frozen(pid):
        for _ in range(2):
            fault(kubelet)
            kubelet.restart()
    kubelet.wait_for_new_connection(connection)
    wait_until_watched(service, offered)
    offered.prove_healed()
    assert service.pid(offered.name) == pid


@pytest.mark.parametrize(
    ("fault", "words"),
    [(faults.remove_directory, "which was deleted"), (faults.rename_directory, "was renamed to")],
)
def test_it_exits_when_its_bind_mount_loses_its_source(
    service, kubelet, sticks, folder, fault, words
):
    point = folder / "mount point"
    point.mkdir()
    service.environment["DEVHERD_PLUGIN_DIRECTORY"] = str(point)
    container = in_namespace(f"mount --bind {kubelet.plugin_directory} '{point}'")
    offered = Offered(kubelet, sticks)
    start_offering(service, offered, wrapper=container)
    kubelet.restart()
    offered.prove_healed()

    fault(kubelet)
    kubelet.restart()
    assert service.process.wait(30) == 1
    last = service.logs()[-1]
    assert last["message"] == "exiting so that the plugin directory is mounted afresh"
    assert words in last["reason"]
    assert str(point) in last["reason"]

    service.start(wrapper=container)
    offered.prove_healed()


def test_unrelated_files_restart_nothing(service, kubelet, sticks):
    offered, neighbour = Offered(kubelet, sticks), Offered(kubelet, sticks, "neighbour")
    connection = start_offering(service, offered, neighbour)
    pids = service.pids()
    for folder in (kubelet.plugin_directory, kubelet.root):
        for name in ("kubelet.sock.bak", "other.sock", "devherd-other.sock", "new\nline\udcff"):
            path = folder / name
            with socket.socket(socket.AF_UNIX) as other:
                other.bind(bytes(path))
            offered.prove_healed()
            path.unlink()
            path.mkdir()
            path.rename(folder / "renamed")
            (folder / "renamed").rmdir()
    (kubelet.plugin_directory / "kubelet.sock").touch()
    faults.remove_plugin_socket(kubelet, neighbour.name)
    service.wait_for_log(message="registered", resource=neighbour.name, cause="socket_removed")
    assert offered.prove_healed() is connection
    assert not service.logs(message="registration lost", resource=offered.name)
    assert service.pids() == pids


def test_what_an_inotify_overflow_hid_is_found(service, kubelet, sticks):
    offered = Offered(kubelet, sticks)
    old = start_offering(service, offered)
    with frozen(service.pid(offered.name)):
        faults.overflow_inotify(kubelet)
        faults.rename_directory(kubelet)
        kubelet.serve_registration()
    service.wait_for_log(message="inotify overflowed; looking again")
    kubelet.wait_for_new_connection(old)
    wait_until_watched(service, offered)
    offered.prove_healed()


def test_without_an_inotify_instance_it_polls_and_says_so(service, kubelet, sticks):
    offered = Offered(kubelet, sticks)
    no_instances = in_namespace("echo 0 > /proc/sys/user/max_inotify_instances")
    old = start_offering(service, offered, wrapper=no_instances)
    process = service.report(offered.name)
    assert process["content"]["watching"] == "polling"
    assert not watched_inodes(process["pid"])
    said = service.logs(message="no inotify; polling instead")
    assert len(said) == 2  # Discovery and the plugin.
    assert all("Too many open files" in record["reason"] for record in said)

    faults.remove_plugin_socket(kubelet, offered.name)
    kubelet.wait_for_new_connection(old)
    offered.prove_healed()
    faults.remove_directory(kubelet)
    kubelet.restart()
    offered.prove_healed()


def test_it_takes_a_quarter_of_the_inotify_instances_at_most(service, kubelet, sticks, folder):
    (folder / "limit").write_text("4\n")
    seemingly_four = in_namespace(
        f"mount --bind {folder}/limit /proc/sys/fs/inotify/max_user_instances"
    )
    offered = Offered(kubelet, sticks)
    start_offering(service, offered, wrapper=seemingly_four)
    assert sum(bool(watched_inodes(pid)) for pid in service.pids().values()) == 1
    assert "its share" in service.wait_for_log(message="no inotify; polling instead")["reason"]
    offered.prove_healed()
