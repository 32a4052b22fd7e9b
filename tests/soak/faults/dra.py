"""Faults around the DRA driver."""

import contextlib
import shutil
from concurrent.futures import ThreadPoolExecutor

from chassis.state.claims import FILE_NAME
from tests.rigs.api_server import WRITES
from tests.rigs.dra_node import DRA
from tests.rigs.hangs import freeze, jam_loop
from tests.rigs.waiting import wait_until
from tests.soak.faults import fault
from tests.soak.faults.own import kill


def new_registration(world):
    """A condition."""
    old = list(world.watcher.drivers)
    return lambda: not {*old} & {*world.watcher.drivers} and world.dra.is_true()


def _to_the_driver(how, strike, **traits):
    @fault(f"{how} the DRA driver", kills=True, **traits)
    def steps(world):
        pid, registered = world.doom(DRA), new_registration(world)
        yield
        strike(pid)
        yield registered


_to_the_driver("SIGKILL of", kill, goal=None, weight=15, anytime=True)
_to_the_driver("SIGSTOP of", freeze, goal=15, weight=0.2, alone=True)
_to_the_driver("stuck loop in", jam_loop, goal=15, weight=0.2, alone=True)


@fault("SIGKILL of the DRA driver in a prepare", goal=None, weight=5, kills=True, alone=True)
def killed_in_prepare(world):
    node, registered = world.dra.node, new_registration(world)
    claim = node.claim("interrupted", world.dra.free_device())
    pid, asked = world.doom(DRA), node.api.count(kind="resourceclaims")
    with ThreadPoolExecutor() as threads:
        threads.submit(node.driver.prepare, claim)
        wait_until(lambda: node.api.count(kind="resourceclaims") > asked, "the claim's reading")
        yield
        kill(pid)
    yield registered
    assert node.container(node.prepare(claim))
    node.unprepare(claim)


@fault("a socket of the DRA driver is removed", goal=0.2, weight=10)
def socket_removed(world):
    registered = new_registration(world)
    socket = world.chance.choice(sorted(world.watcher.sockets()))
    yield
    socket.unlink()
    yield registered


@fault("plugins_registry is removed", goal=0.2, weight=5)
def registry_removed(world):
    registered = new_registration(world)
    yield
    shutil.rmtree(world.watcher.directory, ignore_errors=True)  # The driver refills it meanwhile.
    yield registered


@fault("the DRA driver is refused twice", goal=None, weight=3, alone=True)
def refused(world):
    registered, before = new_registration(world), len(world.watcher.refused)
    world.watcher.refusal = "not now"
    world.dra.node.driver.socket.unlink()
    wait_until(lambda: len(world.watcher.refused) >= before + 2, "two attempts")
    yield
    world.watcher.refusal = ""
    yield registered


@fault("slices are wiped", goal=1, weight=15, anytime=True)
def wiped(world):
    yield
    world.api.wipe()
    yield world.dra.is_true


@fault("slices are wiped, and the watch expires", goal=1, weight=5)
def wiped_unseen(world):
    yield
    world.api.wipe_unseen()
    yield world.dra.is_true


@fault("the API server is away during a change", goal=None, weight=6, lasts=True)
def outage(world):
    with world.api.outage():
        world.dra.change()
        yield
    yield world.dra.is_true


@fault("a slice write gets 409, 429 or 500", goal=None, weight=6)
def write_refused(world):
    refusals = world.api.refuse(world.chance.choice([409, 429, 500]), WRITES)
    yield
    world.dra.change()
    yield lambda: refusals and world.dra.is_true()


@fault("the token is rotated before a change", goal=1, weight=4)
def token_rotated(world):
    world.api.rotate_token()
    yield
    world.dra.change()
    yield world.dra.is_true


@fault("the CDI directory is emptied", goal=None, weight=4)
def cdi_emptied(world):
    yield
    for path in list(world.service.cdi_dir.iterdir()):
        with contextlib.suppress(FileNotFoundError):
            path.unlink()
    yield world.dra.is_true


@fault("a claimed partition leaves and returns", goal=1, weight=6)
def claimed_replug(world):
    world.dra.partition.unplug()
    wait_until(world.dra.is_true, world.dra.untruths)
    yield
    world.dra.partition.plug()
    yield world.dra.is_true


@fault("the claims file is corrupted or lost", goal=None, weight=3, alone=True)
def claims_spoiled(world):
    path = world.service.state_dir / FILE_NAME
    yield
    world.chance.choice([path.unlink, lambda: path.write_text("{")])()
    yield lambda: path.exists() and b"holder" in path.read_bytes()
