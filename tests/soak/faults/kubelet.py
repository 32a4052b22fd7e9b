"""Faults on the kubelet's side."""

import contextlib
import shutil

from tests.rigs import kubelet_faults
from tests.rigs.foreign import ForeignPlugin
from tests.rigs.hangs import frozen
from tests.rigs.waiting import wait_until
from tests.soak.faults import fault


def reconnection(world, *names):
    """A condition: the present streams have ended. The truth then needs new ones."""
    streams = [world.kubelet.manager.connection(name) for name in names or world.truth]
    return lambda: not any(stream.is_open for stream in streams)


@fault("kubelet restarts", goal=0.1, weight=80, lasts=True, anytime=True)
def restart(world):
    world.kubelet.stop()
    yield
    world.kubelet.start()


@fault("kubelet.sock is recreated", goal=0.1, weight=30)
def socket_recreated(world):
    reconnected = reconnection(world)
    yield
    kubelet_faults.recreate_kubelet_socket(world.kubelet)
    yield reconnected


def _to_one_resource(name, strike, weight):
    @fault(name, goal=0.1, weight=weight)
    def steps(world):
        reconnected = reconnection(world, resource := world.choose_resource())
        yield
        strike(world.kubelet, resource)
        yield reconnected


_to_one_resource("our socket is removed", kubelet_faults.remove_plugin_socket, 40)
_to_one_resource("our socket is renamed", kubelet_faults.rename_plugin_socket, 20)
_to_one_resource("the stream ends", kubelet_faults.end_stream, 50)


def _to_the_directory(name, strike):
    @fault(name, goal=0.2, weight=15, lasts=True)
    def steps(world):
        strike(world.kubelet)
        world.kubelet.stop()
        yield
        world.kubelet.start()
        yield
        for aside in world.kubelet.root.glob("aside-*"):
            shutil.rmtree(aside)


_to_the_directory("plugin directory is renamed", kubelet_faults.rename_directory)
_to_the_directory("plugin directory is removed", kubelet_faults.remove_directory)


@contextlib.contextmanager
def _registering_into(world, trouble, attempts=1):
    name = world.choose_resource()
    with trouble(world.kubelet, name) as calls:
        kubelet_faults.end_stream(world.kubelet, name)
        wait_until(lambda: len(calls) >= attempts, f"{name} to call Register")
        yield


@fault("kubelet is replaced during Register", goal=0.1, weight=15)
def replaced_during_register(world):
    with _registering_into(world, kubelet_faults.hanging):
        world.kubelet.stop()
    yield
    world.kubelet.start()


def _while_registering(name, trouble, weight, attempts=1):
    @fault(name, goal=None, weight=weight)
    def steps(world):
        with _registering_into(world, trouble, attempts):
            yield


_while_registering("Register is refused 3 times", kubelet_faults.refusing, 10, attempts=3)
_while_registering("Register hangs", kubelet_faults.hanging, 1)
_while_registering("Register opens no stream", kubelet_faults.opening_no_stream, 1)


@fault("inotify overflows, hiding a restart", goal=0.5, weight=3)
def inotify_overflow(world):
    with frozen(world.service.pid(world.choose_resource())):
        kubelet_faults.overflow_inotify(world.kubelet)
        world.kubelet.restart()
        yield


@fault("a rival takes a resource and leaves", goal=None, weight=3, alone=True)
def rival(world):
    name = world.choose_resource()
    with contextlib.closing(ForeignPlugin(world.kubelet.plugin_directory, name)) as plugin:
        plugin.register()
        wait_until(lambda: plugin.called("ListAndWatch"), "the rival's stream")
        yield
    connections = world.kubelet.manager.connections
    yield lambda: not any(c.is_open for c in connections if c.endpoint == plugin.socket.name)
