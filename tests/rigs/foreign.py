"""Somebody else's device plugin: it does as it is told, and records what the kubelet asks."""

import hashlib
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

from chassis.kubelet.api import API_VERSION, CHANNEL_OPTIONS, HEALTHY, KUBELET_SOCKET, UNHEALTHY
from protos import deviceplugin_pb2 as api
from protos import deviceplugin_pb2_grpc as stubs
from tests.rigs.waiting import wait_until


class ForeignPlugin(stubs.DevicePluginServicer):
    def __init__(self, directory, resource, healthy=("theirs",), **options):
        self.resource = resource
        self.socket = directory / f"foreign-{secrets.token_hex(4)}.sock"
        self.options = api.DevicePluginOptions(**options)
        self.calls = []  # (method, IDs)
        self.failing = set()  # methods that answer with an error
        self.preferred = []
        self.open_streams = 0
        self._changed = threading.Condition()
        self.send(healthy)
        self._workers = ThreadPoolExecutor(max_workers=8)
        self._server = grpc.server(self._workers)
        stubs.add_DevicePluginServicer_to_server(self, self._server)
        self._server.add_insecure_port(f"unix:{self.socket}")
        self._server.start()

    def register(self, timeout=30, **overrides):
        fields = {"version": API_VERSION, "endpoint": self.socket.name}
        request = api.RegisterRequest(**fields | {"resource_name": self.resource} | overrides)
        target = f"unix:{self.socket.with_name(KUBELET_SOCKET)}"
        with grpc.insecure_channel(target, CHANNEL_OPTIONS) as channel:
            stubs.RegistrationStub(channel).Register(request, timeout=timeout)
        return self

    def send(self, healthy=(), unhealthy=(), *, numa_node=None):
        listing = api.ListAndWatchResponse()
        for ids, health in ((healthy, HEALTHY), (unhealthy, UNHEALTHY)):
            for device_id in ids:
                device = listing.devices.add(ID=device_id, health=health)
                if numa_node is not None:
                    device.topology.nodes.add(ID=numa_node)
        self._set_listing(listing)

    def end_streams(self):
        """Cleanly, and keep serving."""
        self._set_listing(None)

    def called(self, method):
        """The IDs of each call."""
        return [ids for name, ids in self.calls if name == method]

    def wait_for_streams(self, count):
        wait_until(
            lambda: self.open_streams == count,
            lambda: f"{count} open streams; there are {self.open_streams}",
        )

    def close(self):
        self._server.stop(None).wait()
        self._workers.shutdown()

    def GetDevicePluginOptions(self, request, context):
        self._record("GetDevicePluginOptions", context)
        return self.options

    def ListAndWatch(self, request, context):
        self._record("ListAndWatch", context)
        context.add_callback(self._wake)
        sent = None

        def has_news():
            return self._listing is not sent or self._listing is None or not context.is_active()

        with self._changed:
            self.open_streams += 1
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(has_news)
                    sent = self._listing
                if sent is None or not context.is_active():
                    return
                yield sent
        finally:
            with self._changed:
                self.open_streams -= 1

    def GetPreferredAllocation(self, request, context):
        ids = request.container_requests[0].available_deviceIDs
        self._record("GetPreferredAllocation", context, ids)
        response = api.PreferredAllocationResponse()
        response.container_responses.add(deviceIDs=self.preferred)
        return response

    def Allocate(self, request, context):
        """No two answers are alike, so that a replayed one can be told from a new one."""
        self._record("Allocate", context, request.container_requests[0].devices_ids)
        response = api.AllocateResponse()
        answer = response.container_responses.add()
        answer.envs["ANSWER"] = f"{self.socket.name} {len(self.called('Allocate'))}"
        answer.devices.add(host_path="/dev/zero", container_path="/dev/foreign", permissions="r")
        return response

    def PreStartContainer(self, request, context):
        self._record("PreStartContainer", context, request.devices_ids)
        return api.PreStartContainerResponse()

    def _record(self, method, context, ids=()):
        fails = method in self.failing
        self.calls.append((method, sorted(ids)))
        if fails:
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, f"{method} was told to fail")

    def _set_listing(self, listing):
        self._listing = listing
        self._wake()

    def _wake(self):
        with self._changed:
            self._changed.notify_all()


class OldGenericPlugin(ForeignPlugin):
    """generic-device-plugin's IDs and answers, for one path with a `mountPath` and no `count`."""

    def __init__(self, directory, resource, paths, mount_path):
        self._paths = {hashlib.sha1(f"0{path}".encode()).hexdigest(): str(path) for path in paths}
        self._mount_path = mount_path
        super().__init__(directory, resource, self._paths)

    def Allocate(self, request, context):
        (device_id,) = request.container_requests[0].devices_ids
        self._record("Allocate", context, [device_id])
        response = api.AllocateResponse()
        response.container_responses.add().devices.add(
            host_path=self._paths[device_id], container_path=self._mount_path, permissions="mrw"
        )
        return response
