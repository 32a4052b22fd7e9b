"""The ways to run devherd whose pods are compared."""

import contextlib
import os
import re
import signal
from pathlib import Path

from chassis.settings import RuntimeDirectory
from tests.rigs.helm import ROOT, Release, import_image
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
    def __init__(self, cluster):
        self._cluster = cluster

    def lose_power(self):
        """End what runs outside containers."""

    def precede_kubelet(self):
        """Start what the kubelet is ordered after."""

    def wait_until_serving(self):
        wait_until(lambda: self._cluster.allocatable(resource("disk")), "the resource", 180)

    def run_pod(self):
        self._cluster.run_pod(POD, {resource("disk"): 1})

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
            config={"domain": DOMAIN, "resources": [RULE | {"api": self.api}]},
            dra={"enabled": self.api == "dra"},
            checkConfig=False,
        )

    def wait_until_serving(self):
        """Just after a reboot, the API server still shows what was so before it."""

        def is_ready():
            with contextlib.suppress(CommandError):
                return self._release.exec("devherd", "status")

        wait_until(is_ready, "devherd's pod", 180)
        super().wait_until_serving()


class Dra(DaemonSet):
    api = "dra"

    def __init__(self, cluster, folder):
        super().__init__(cluster, folder)
        self._claims = Claims(cluster)
        self._claims.create(POD, disk=None)

    def wait_until_serving(self):
        wait_until(self._claims.devices, "a slice", 180)

    def run_pod(self):
        self._claims.run_pod(POD, claim=POD)


WAYS = {"daemonset": DaemonSet, "systemd": OnHost, "dra": Dra}
