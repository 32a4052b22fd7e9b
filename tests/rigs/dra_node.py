"""A tree with a DRA driver, between a stand-in kubelet and a fake API server."""

import os
import signal

from tests.rigs import cdi, claims
from tests.rigs.api_objects import NODE
from tests.rigs.hangs import freeze
from tests.rigs.waiting import wait_until

DRA = "dra"


class DraNode:
    def __init__(self, service, kubelet, watcher, api):
        self.service, self.kubelet, self.watcher, self.api = service, kubelet, watcher, api
        self.connect(service)

    def connect(self, service):
        service.environment["DEVHERD_KUBECONFIG"] = str(self.api.kubeconfig)
        service.environment["DEVHERD_NODE_NAME"] = NODE

    def start(self, *rules, **config):
        """Every rule is offered through DRA, unless it says otherwise."""
        self.configure(*rules, **config).start().wait_until_ready()
        return self

    def configure(self, *rules, **config):
        return self.service.configure(**{"api": "dra", "resources": rules, **config})

    @property
    def driver(self):
        return self.watcher.wait_for_driver()

    def pool(self):
        return claims.pool(self.api)

    def wait_for_units(self, *units):
        """Until the pool has exactly these, once for each share. Returns device names by unit."""

        def matching():
            pool = self.pool()
            found = pool is not None and sorted(each["unit"] for each in pool.values())
            return found == sorted(units) and [pool]

        [pool] = wait_until(matching, lambda: f"a pool of {units}; it is {self.pool()}")
        return {attributes["unit"]: name for name, attributes in pool.items()}

    def claim(self, name, *results, **options):
        return claims.allocate(self.api, name, *results, **options)

    def prepare(self, claim):
        answer = self.driver.prepare(claim)[claim.uid]
        assert not answer.error, answer.error
        return answer

    def unprepare(self, claim):
        error = self.driver.unprepare(claim)[claim.uid].error
        assert not error, error

    def container(self, answer, request=None):
        """Device numbers by path in a container that starts now, or None if it cannot."""
        try:
            return cdi.device_numbers(self.service.cdi_dir, claims.cdi_ids(answer, request))
        except cdi.Unresolvable:
            return None

    def wait_for_container(self, answer, *nodes):
        """Until it would get exactly these nodes; without any, until it could not start."""
        wanted = sorted(os.stat(node).st_rdev for node in nodes) or None

        def is_right():
            numbers = self.container(answer)
            return (numbers and sorted(numbers.values())) == wanted

        wait_until(is_right, lambda: f"a container with {wanted}; it has {self.container(answer)}")

    def kill_driver(self, leaving=lambda: None):
        """`leaving` changes what it leaves behind. Returns its successor, once registered."""
        old = list(self.watcher.drivers)
        freeze(pid := self.service.pid(DRA))
        leaving()
        os.kill(pid, signal.SIGKILL)
        return self.watcher.wait_for_driver(other_than=old)

    def restart_kubelet(self):
        self.watcher.close()
        self.kubelet.restart()
        self.watcher.start()
        self.api.wipe()
