"""Faults on our own side."""

import contextlib
import json
import os
import signal
import socket
import time

from chassis.names import DISCOVERY, KEEPER
from devherd.keeper.supervisord import Supervisord
from discovery.output.store import FILE_NAME
from protos.deviceplugin_pb2 import AllocateRequest
from tests.rigs.hangs import freeze, jam_loop, state_of
from tests.rigs.lossy_bus import LossyBus
from tests.rigs.volumes import Volume
from tests.rigs.waiting import wait_until
from tests.soak.faults import fault

PLUGIN = "a plugin"


def kill(pid):
    os.kill(pid, signal.SIGKILL)


def replacement(world, name, old):
    """A condition: a new process does the old one's job, and plugins follow a new discovery."""

    def is_back():
        report = world.service.report(name)
        content = report.get("content", {})
        is_working = content.get("port", True) and not content.get("out_of_sync")
        if report.get("pid", old) == old or not is_working:
            return False
        plugins = (world.service.report(each).get("content", {}) for each in world.truth)
        return name != DISCOVERY or all(each.get("epoch") == content["epoch"] for each in plugins)

    return is_back


def _to_a_process(how, strike, kind, **traits):
    @fault(f"{how} {kind}", kills=True, **traits)
    def steps(world):
        name = world.choose_resource() if kind == PLUGIN else kind
        pid = world.doom(name)
        yield
        strike(pid)
        yield replacement(world, name, pid)


for _kind, _weight in ((PLUGIN, 50), (DISCOVERY, 30), (KEEPER, 20)):
    _to_a_process("SIGKILL of", kill, _kind, goal=0.3, weight=_weight, anytime=True)
    _to_a_process("SIGSTOP of", freeze, _kind, goal=15, weight=0.2, alone=True)
    _to_a_process("stuck loop in", jam_loop, _kind, goal=15, weight=0.2, alone=True)


def _to_supervisord(how, strike, **traits):
    @fault(f"{how} supervisord, and a new start", kills=True, alone=True, **traits)
    def steps(world):
        children = world.service.pids().values()
        reconnected = [world.kubelet.manager.connection(name) for name in world.truth]
        yield
        strike(world.service.process.pid)
        world.service.process.wait(30)
        wait_until(lambda: all(state_of(pid) == "Z" for pid in children), "the children to die")
        world.start()
        yield lambda: not any(stream.is_open for stream in reconnected)


_to_supervisord("SIGKILL of", kill, goal=None, weight=2)
_to_supervisord("SIGSTOP of", freeze, goal=15, weight=0.2)


@fault("the last bus message is lost", goal=None, weight=5, kills=True, alone=True)
def lost_message(world):
    name = world.choose_resource()
    with contextlib.closing(LossyBus(world.service)) as bus:
        world.doom(name)
        bus.capture(name)
        world.wait_for_truth()
        bus.lose(name)
        yield
        world.toggle(world.chance.choice(world.devices_of(name)))
        yield
        bus.wait_until_lost(name)


@fault("a subscriber stalls", goal=None, weight=15)
def stall(world):
    stick = world.choose_device(world.sticks, plugged=True)
    freeze(pid := world.service.pid(stick.resource))
    for each in world.devices_of(stick.resource):
        world.toggle(each)
    wait_until(lambda: world.published() == world.truth, "the changes to be published")
    yield
    os.kill(pid, signal.SIGCONT)


@fault("the state file is useless at a restart", goal=None, weight=5, kills=True, alone=True)
def useless_state(world):
    for device in world.sticks + world.partitions:
        if not device.plugged:  # It would be forgotten.
            device.plug()
    world.wait_for_truth()
    freeze(pid := world.doom(DISCOVERY))
    path = world.service.state_dir / FILE_NAME
    path.write_text(world.chance.choice([path.read_text()[:100], json.dumps({"format": 99})]))
    yield
    kill(pid)
    yield replacement(world, DISCOVERY, pid)
    world.service.wait_for_warning("the state file is set aside")
    wait_until(lambda: path.exists() and path.stat().st_size > 100, "a new state file")


def _to_the_state_directory(name, trouble):
    @fault(name, goal=None, weight=4, lasts=True)
    def steps(world):
        def is_told():
            report = world.service.report(DISCOVERY).get("content")
            return report is None or "cannot save" in str(report["warnings"])

        with trouble(world.state_volume):
            world.toggle(world.chance.choice(world.sticks))
            world.wait_for_truth()
            wait_until(is_told, "a warning of the state directory")
            yield
        yield lambda: not is_told()


_to_the_state_directory("the state directory is full", Volume.full)
_to_the_state_directory("the state directory is read-only", Volume.read_only)


@fault("the state directory is emptied", goal=None, weight=4, alone=True)
def state_lost(world):
    files = [world.service.state_dir / each for each in (FILE_NAME, "config.json", "claims.json")]
    yield
    for path in list(world.service.state_dir.iterdir()):
        path.unlink(missing_ok=True)
    yield lambda: all(each.exists() for each in files)
    world.service.wait_for_warning("a state file was removed")


@fault("a kubelet restart and an unplug at 100m of CPU", goal=None, weight=4, alone=True)
def starved(world):
    stick = world.choose_device(world.sticks, plugged=True)
    world.cpu.limit_cpu(100)
    try:
        yield
        world.kubelet.restart()
        stick.unplug()
        yield world.dra.is_true
    finally:
        world.cpu.limit_cpu(None)


@fault("the whole tree is frozen for 15 s", goal=None, weight=0.5, alone=True)
def frozen_tree(world):
    stick = world.choose_device(world.sticks, plugged=True)
    with world.freezer.frozen():
        stick.unplug()
        time.sleep(15)
        yield


@fault("nobody reads stdout; a path is unplugged", goal=None, weight=4, alone=True)
def unread_output(world):
    stick = world.choose_device(world.sticks, plugged=True)
    request = AllocateRequest(container_requests=[{"devices_ids": [stick.id] * 200}] * 20)
    world.wait_for_truth()
    with world.collector.stalled():
        for _ in range(5):  # Each allocation logs its IDs.
            world.kubelet.manager.connection(stick.resource).plugin.Allocate(request, timeout=30)
        yield
        stick.unplug()
        yield


@fault("the HTTP port is taken", goal=None, weight=4, kills=True, lasts=True)
def port_taken(world):
    supervisord = Supervisord(world.service.runtime)
    supervisord.call("stopProcess", KEEPER)
    with socket.create_server(("127.0.0.1", world.port)):
        supervisord.call("startProcess", KEEPER)
        world.service.wait_for_warning("cannot listen for HTTP")
        yield
    yield lambda: world.service.report(KEEPER)["content"]["port"]


@fault("a hostile label comes and goes", goal=None, weight=8, alone=True)
def hostile_label(world):
    label = world.chance.choice(["../../etc", "%(x)s", "a ;b", "\nb", "\x1b[2J", "\ud800"])
    disk = world.chance.choice(world.disks)
    partition = disk.plug(f"db_{label}")
    world.service.wait_for_warning(warning := "no valid resource name")
    yield
    partition.unplug()
    del disk.partitions[partition.number]
    yield lambda: warning not in str(world.service.report(DISCOVERY)["content"]["warnings"])
