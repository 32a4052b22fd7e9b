"""Two instances at once, and an instance's last moments."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

from protos.drahealth_pb2 import HEALTHY
from tests.rigs.api_server import WRITES
from tests.rigs.dra_node import DRA
from tests.rigs.service import Service
from tests.rigs.waiting import wait_until


def test_two_instances_share_their_claims_and_one_writes_slices(node, cows, folder, api, sticks):
    old, old_driver, writes = node.service, node.driver, api.count(*WRITES)
    with contextlib.closing(Service(folder / "new", node.kubelet.root)) as new:
        for shared in ("DEVHERD_STATE_DIR", "DEVHERD_CDI_DIR"):
            new.environment[shared] = old.environment[shared]
        node.connect(new)
        # With other shares, so that they would have something to fight over.
        new.configure(api="dra", resources=[sticks.rule("cow"), sticks.rule("goat", shares=2)])
        goat = sticks.plug("goat0")
        new.start().wait_until_ready()
        new_driver = node.watcher.wait_for_driver(other_than=[old_driver])
        assert len(node.watcher.sockets()) == 4

        for one, other in ((old_driver, new_driver), (new_driver, old_driver)):
            claim, rival = node.claim("mine", cows[0]), node.claim("rival", cows[0])
            answer = one.prepare(claim)[claim.uid]
            assert other.prepare(claim)[claim.uid] == answer
            assert other.prepare(rival)[rival.uid].error
            assert node.container(answer)
            assert not other.unprepare(claim)[claim.uid].error
            assert not os.listdir(old.cdi_dir)
        assert api.count(*WRITES) == writes

        kept = node.claim("kept", cows[1])
        answer = old_driver.prepare(kept)[kept.uid]
        assert old.stop() == 0
        node.wait_for_units(*(sticks.id_of(f"cow{number}") for number in range(3)), goat, goat)
        assert (api.count(*WRITES), api.count("delete")) == (writes + 1, 0)
        assert new_driver.socket.exists()
        node.wait_for_container(answer, sticks.folder / "cow1")


def test_shutdown_finishes_a_call_and_removes_its_sockets_but_no_slice(node, cows, api, service):
    driver, pool, claim = node.driver, node.pool(), node.claim("late", cows[0])
    node.watcher.stop_watching()
    with ThreadPoolExecutor() as threads, api.hanging("resourceclaims") as held:
        call = threads.submit(driver.prepare, claim)
        wait_until(lambda: held, "the claim to be asked for")
        pid = service.pid(DRA)
        service.process.terminate()
        os.kill(pid, signal.SIGTERM)  # At once, so that the next answer comes after the signal.
        driver.watch_health("v1").wait_for(cows[0], HEALTHY)
        assert driver.socket.exists()  # The kubelet hangs up on a driver that deregisters.
    assert service.process.wait(30) == 0
    assert node.container(call.result()[claim.uid])
    assert not node.watcher.sockets()
    assert node.pool() == pool
