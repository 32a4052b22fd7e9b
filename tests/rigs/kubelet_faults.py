"""Faults on the kubelet's side. Each takes the rig's `Kubelet`; one that lasts is a context."""

import contextlib
import secrets
import shutil
import threading
from pathlib import Path

import grpc

from tests.rigs.waiting import wait_until


def recreate_kubelet_socket(kubelet):
    """Nothing is swept and no stream ends."""
    kubelet.serve_registration()


def remove_plugin_socket(kubelet, resource):
    _socket_of(kubelet, resource).unlink(missing_ok=True)


def rename_plugin_socket(kubelet, resource):
    with contextlib.suppress(FileNotFoundError):
        _socket_of(kubelet, resource).rename(_unused_name(kubelet.plugin_directory))


def end_stream(kubelet, resource):
    kubelet.manager.connection(resource).channel.close()


def rename_directory(kubelet):
    """As the next two, it leaves the streams open. The kubelet's next start makes a new one."""
    kubelet.plugin_directory.rename(_unused_name(kubelet.root))


def rename_root(kubelet):
    kubelet.root.rename(_unused_name(kubelet.root.parent))


def remove_directory(kubelet):
    def removed():  # A plugin may bind a new socket meanwhile.
        shutil.rmtree(kubelet.plugin_directory, ignore_errors=True)
        return not kubelet.plugin_directory.exists()

    wait_until(removed, "the plugin directory to be removed")


def overflow_inotify(kubelet):
    """Overflows the queue of a watcher that is `frozen`."""
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    here, there = (_unused_name(kubelet.plugin_directory) for _ in range(2))
    here.touch()
    for _ in range(limit // 2 + 1):  # A rename is two events.
        here.rename(there)
        here, there = there, here
    here.unlink()


def refusing(kubelet, resource):
    """As the next three, it gives the list of the Register calls that it has met."""
    return _on_register(
        kubelet, resource, lambda context: context.abort(grpc.StatusCode.UNKNOWN, "not today")
    )


def hanging(kubelet, resource):
    """A call hangs until its caller gives up, even after the fault is over."""
    return _on_register(kubelet, resource, _hang)


def _hang(context):
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait()
    return True


@contextlib.contextmanager
def slow_and_forgetful(kubelet):
    """The pod-resources API hangs, and the checkpoint stays as it is. Gives the hung calls."""
    former, calls = kubelet.before_list, []
    kubelet.before_list = lambda context: calls.append(context) or _hang(context)
    kubelet.writes_checkpoint = False
    try:
        yield calls
    finally:
        kubelet.before_list, kubelet.writes_checkpoint = former, True


def opening_no_stream(kubelet, resource):
    return _on_register(kubelet, resource, lambda context: True)


@contextlib.contextmanager
def ending_every_stream(kubelet, resource):
    def end(connection):
        if connection.resource == resource:
            connection.channel.close()

    former, kubelet.after_list = kubelet.after_list, end
    try:
        with _on_register(kubelet, resource, lambda context: False) as calls:
            yield calls
    finally:
        kubelet.after_list = former


@contextlib.contextmanager
def _on_register(kubelet, resource, act):
    former, calls = kubelet.before_register, []

    def before_register(request, context):
        if request.resource_name != resource:
            return former(request, context)
        calls.append(request)
        return act(context)

    kubelet.before_register = before_register
    try:
        yield calls
    finally:
        kubelet.before_register = former


def _socket_of(kubelet, resource):
    return kubelet.plugin_directory / kubelet.manager.connection(resource).endpoint


def _unused_name(folder):
    return folder / f"aside-{secrets.token_hex(4)}"
