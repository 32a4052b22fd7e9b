"""The ways to run devherd whose pods are compared."""

import contextlib
import os
import re
import signal
from pathlib import Path

from chassis.settings import RuntimeDirectory
from tests.rigs.helm import ROOT, Release, answers_probe, import_image
from tests.rigs.kubernetes import KUBELET_ROOT, CommandError
from tests.rigs.notifications import NotifySocket
from tests.rigs.real_claims import Claims
from tests.rigs.service import DOMAIN, Service, resource
from tests.rigs.waiting import wait_until

POD, LABEL, PATH = "user", "reboot_disk", "/dev/mine"
_NICE = re.search("^Nice=(.*)", (ROOT / "deploy/devherd.service").read_text(), re.M)[1]
RULE = {
    "name": "disk",
    "match": {"subsystem": "block", "properties": {"ID_PART_ENTRY_NAME": LABEL}},
    "containerPath": PATH,
}


class Way:
    replaces_pods = False

    def __init__(self, cluster):
        self._cluster = cluster

    def lose_power(self):
        """End what runs outside containers."""

    def precede_kubelet(self):
        """Start what the kubelet is ordered after."""

    def wait_until_serving(self):
        wait_until(lambda: self._cluster.allocatable(resource("disk")), "the resource", 180)

    def is_ready(self):
        """Whether devherd's readiness probe would pass. None if it has none."""

    def run_pod(self):
        self._cluster.run_pod(POD, {resource("disk"): 1})

    def pods(self):
        return [self._cluster.pod(POD)]

    def close(self):
        pass


class OnHost(Way):
    """As deploy/devherd.service has it: the kubelet starts only once devherd is ready."""

    def __init__(self, cluster, folder):
        super().__init__(cluster)
        self._systemd = NotifySocket(folder / "notify")
        self._service = service = Service(folder / "devherd", KUBELET_ROOT)
        service.output = cluster.logs / "devherd.log"
        service.runtime = RuntimeDirectory(Path("/run/devherd"))
        service.environment.update(
            DEVHERD_RUNTIME_DIR=str(service.runtime), NOTIFY_SOCKET=self._systemd.address
        )
        service.configure(resources=[RULE])
        self.precede_kubelet()

    def lose_power(self):
        for pid in (self._service.process.pid, *filter(None, self._service.pids().values())):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._service.process.wait()

    def precede_kubelet(self):
        self._service.start(wrapper=("nice", "-n", _NICE))
        self._systemd.wait_for_ready()

    def close(self):
        self._service.stop()
        self._systemd.close()


class DaemonSet(Way):
    api = "device-plugin"

    def __init__(self, cluster, folder):
        super().__init__(cluster)
        import_image()
        self._release = Release(cluster)
        self._release.install(
            config={
                "domain": DOMAIN,
                "resources": [RULE | {"api": self.api}],
                "cdi": self.api == "dra",
            },
            dra={"enabled": self.api == "dra"},
            checkConfig=False,
        )
        self._port = self._release.wait_for_probe()

    def is_ready(self):
        return answers_probe(self._port)

    def wait_until_serving(self):
        """Just after a reboot, the API server still shows what was so before it."""

        def is_ready():
            with contextlib.suppress(CommandError):
                return self._release.exec("devherd", "status")

        wait_until(is_ready, "devherd's pod", 180)
        super().wait_until_serving()


class Deployment(DaemonSet):
    replaces_pods = True

    def run_pod(self):
        self._cluster.kubectl("delete", "deployment", POD, "--ignore-not-found")
        self._cluster.run_deployment(POD, {resource("disk"): 1})

    def pods(self):
        return self._cluster.pods_of(POD)


class Extended(DaemonSet):
    """The same bare pod as with the device-plugin API."""

    api = "dra"

    def wait_until_serving(self):
        wait_until(Claims(self._cluster).devices, "a slice", 180)


class Dra(Extended):
    def __init__(self, cluster, folder):
        super().__init__(cluster, folder)
        self._claims = Claims(cluster)
        self._claims.create(POD, disk=None)

    def run_pod(self):
        self._claims.run_pod(POD, claim=POD)


WAYS = {
    "daemonset": DaemonSet,
    "deployment": Deployment,
    "systemd": OnHost,
    "extended": Extended,
    "dra": Dra,
}
