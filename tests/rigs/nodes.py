"""The stand-in kubelet and the real one behind one interface, for the conformance suite."""

import secrets
from pathlib import Path

import grpc

from chassis.kubelet.api import CHANNEL_OPTIONS
from devherd.demo.kubelet import Rejected
from protos import podresources_pb2 as api
from protos.podresources_pb2_grpc import PodResourcesListerStub
from tests.rigs.foreign import ForeignPlugin
from tests.rigs.kubernetes import KUBELET_ROOT, NODE
from tests.rigs.waiting import wait_until


class _Node:
    """What is asked of either kubelet in the same way."""

    def __init__(self, root: Path):
        # A real kubelet remembers a resource for five minutes, so each test has its own.
        self.resource = f"conformance.example/r{secrets.token_hex(4)}"
        self.directory = root / "device-plugins"
        self._pod_resources = root / "pod-resources" / "kubelet.sock"
        self._plugins = []

    def plugin(self, healthy=("a",), **options):
        self._plugins.append(ForeignPlugin(self.directory, self.resource, healthy, **options))
        return self._plugins[-1]

    def allocatable(self):
        answer = self._ask("GetAllocatableResources", api.AllocatableResourcesRequest())
        return self._ids(answer.devices)

    def wait_for_allocatable(self, *ids):
        wait_until(
            lambda: self.allocatable() == sorted(ids),
            lambda: f"{ids} to be allocatable; {self.allocatable()} are",
        )

    def holders(self):
        held = {
            f"{pod.namespace}/{pod.name}": self._ids(d for c in pod.containers for d in c.devices)
            for pod in self._ask("List", api.ListPodResourcesRequest()).pod_resources
        }
        return {pod: ids for pod, ids in held.items() if ids}

    def close(self):
        for plugin in self._plugins:
            plugin.close()

    def _ids(self, devices):
        return sorted(i for d in devices if d.resource_name == self.resource for i in d.device_ids)

    def _ask(self, method, request):
        def answer():
            with grpc.insecure_channel(f"unix:{self._pod_resources}", CHANNEL_OPTIONS) as channel:
                try:
                    return [getattr(PodResourcesListerStub(channel), method)(request, timeout=10)]
                except grpc.RpcError:  # It is starting, or its rate limit has been reached.
                    return None

        return wait_until(answer, f"an answer to {method}")[0]


class StandInNode(_Node):
    sweeps_plain_files = False

    def __init__(self, kubelet):
        super().__init__(kubelet.root)
        self._kubelet = kubelet
        self.stop, self.start, self.delete_pod = kubelet.stop, kubelet.start, kubelet.delete_pod

    def admit(self, pod):
        """Returns the container's ANSWER variable, or raises `Rejected`."""
        return self._kubelet.admit(pod, self.resource).answer.envs["ANSWER"]

    def restart_container(self, pod):
        """As `admit`."""
        return self._kubelet.start_container(pod).envs["ANSWER"]

    retry_start = restart_container


class RealNode(_Node):
    def __init__(self, cluster):
        super().__init__(KUBELET_ROOT)
        self.sweeps_plain_files = int(cluster.get("/version")["minor"]) < 33
        self._cluster = cluster
        self.stop, self.start = cluster.stop_kubelet, cluster.start_kubelet
        self.delete_pod = cluster.delete_pod

    def admit(self, pod):
        cluster = self._cluster
        wait_until(lambda: cluster.allocatable(self.resource), "the Node to show the resource")
        cluster.run_pod(pod, {self.resource: 1}, nodeName=NODE)

        def decided():
            status = cluster.pod(pod)["status"]
            return status["phase"] != "Pending" and status

        if (status := wait_until(decided, f"pod {pod} to be admitted", 60))["phase"] == "Failed":
            raise Rejected(status["message"])
        return self._answer(pod)

    def restart_container(self, pod):
        if refusal := self._cluster.try_restart(pod):
            raise Rejected(refusal)
        return self._answer(pod)

    def retry_start(self, pod):
        return self._answer(pod)

    def _answer(self, pod):
        self._cluster.wait_running(pod)
        return self._cluster.exec(pod, "echo $ANSWER").strip()
