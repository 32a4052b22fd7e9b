"""The stand-in kubelet, with ways to wait on it and to make it misbehave."""

from devherd.demo.device_manager import DeviceManager
from devherd.demo.kubelet import StandInKubelet
from protos.deviceplugin_pb2 import Empty
from protos.podresources_pb2 import ListPodResourcesResponse
from tests.rigs.waiting import wait_until


class Kubelet(StandInKubelet):
    def __init__(self, root, *, slot_per_endpoint=False, serves_pod_resources=True):
        # Called with (request, context) before each Register. It may block or abort; if it
        # returns True, Register succeeds without the plugin being dialled.
        self.before_register = lambda request, context: False
        # Called with the connection after each list. While it blocks, no more is read.
        self.after_list = lambda connection: None
        # Pods that the API server has not yet told a restarted kubelet of.
        self.unlisted_pods = set()
        # Called with the context before each List of the pod-resources API.
        self.before_list = lambda context: None
        self.writes_checkpoint = True
        self.claim_users = {}  # the claim's name, by the name of a pod that has it
        kubelet = self

        class Manager(DeviceManager):
            def Register(self, request, context):
                if kubelet.before_register(request, context):
                    return Empty()
                return super().Register(request, context)

            def _take_list(self, connection, listing):
                super()._take_list(connection, listing)
                kubelet.after_list(connection)

        Manager.slot_per_endpoint = slot_per_endpoint
        self._manager_class, self._serves_pod_resources = Manager, serves_pod_resources
        super().__init__(root)

    def _new_manager(self):
        return self._manager_class(self.plugin_directory, self.changed, self._save_checkpoint)

    def _serve_pod_resources(self):
        if self._serves_pod_resources:
            super()._serve_pod_resources()

    def _save_checkpoint(self):
        if self.writes_checkpoint:
            super()._save_checkpoint()

    def List(self, request, context):
        self.before_list(context)
        pods = super().List(request, context).pod_resources
        known = [pod for pod in pods if pod.name not in self.unlisted_pods]
        for name, claim in self.claim_users.items():
            claims = [{"claim_namespace": "default", "claim_name": claim}]
            containers = [{"name": "main", "dynamic_resources": claims}]
            known.append({"namespace": "default", "name": name, "containers": containers})
        return ListPodResourcesResponse(pod_resources=known)

    def delete_pod(self, name):
        with self.changed:
            del self.pods[name]
            self._save_checkpoint()

    def forget(self, resource):
        """As the real one does five minutes after the resource's plugin has gone."""
        with self.changed:
            del self.manager.devices[resource]
            self._save_checkpoint()

    def restart(self):
        self.stop()
        self.start()

    def devices(self, resource):
        """Health by ID, or None while no plugin has a stream with a list on it."""
        with self.changed:
            connection = self.manager.connection(resource)
            return dict(self.manager.devices[resource]) if connection and connection.lists else None

    def wait_for_list(self, resource, healthy=(), unhealthy=()):
        """Wait until a connected plugin's list is exactly this. Returns that connection."""
        wanted = dict.fromkeys(healthy, True) | dict.fromkeys(unhealthy, False)
        return wait_until(
            lambda: self.devices(resource) == wanted and self.manager.connection(resource),
            lambda: f"{resource} to be {wanted}; it is {self.devices(resource)}",
        )

    def wait_for_new_connection(self, old):
        def newer():
            connection = self.manager.connection(old.resource)
            return connection is not old and connection and connection.lists and connection

        return wait_until(newer, f"{old.resource} to register again")
