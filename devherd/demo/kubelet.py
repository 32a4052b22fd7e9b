"""A stand-in kubelet: the device manager, its checkpoint, pods and the pod-resources API."""

import base64
import contextlib
import json
import socket
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import grpc

from chassis.files import write_atomically
from chassis.kubelet import checkpoint
from chassis.kubelet.api import KUBELET_SOCKET
from devherd.demo.device_manager import Connection, DeviceManager
from protos import deviceplugin_pb2 as api
from protos import podresources_pb2 as pod_api
from protos.deviceplugin_pb2_grpc import add_RegistrationServicer_to_server
from protos.podresources_pb2_grpc import (
    PodResourcesListerServicer,
    add_PodResourcesListerServicer_to_server,
)

T = TypeVar("T")
_CALL_DEADLINE = 30.0


class Rejected(Exception):
    """The pod was not admitted, or its container may not start."""


@dataclass(frozen=True)
class Pod:
    uid: str
    resource: str
    ids: list[str]
    answer: api.ContainerAllocateResponse


class StandInKubelet(PodResourcesListerServicer):
    def __init__(self, root: Path) -> None:
        self.root = root
        self.plugin_directory = root / "device-plugins"
        self.pods: dict[str, Pod] = {}  # They outlast a restart, as containers do.
        self.changed = threading.Condition()
        self._servers: dict[Path, tuple[grpc.Server, ThreadPoolExecutor]] = {}
        self.manager = self._new_manager()

    def start(self) -> None:
        self.plugin_directory.mkdir(parents=True, exist_ok=True)
        for path in self.plugin_directory.iterdir():
            if path.is_socket():
                path.unlink(missing_ok=True)
        self.manager = self._new_manager()
        self._serve_pod_resources()
        self.serve_registration()

    def _serve_pod_resources(self) -> None:
        path = self.root / "pod-resources" / KUBELET_SOCKET
        self._serve(path, lambda server: add_PodResourcesListerServicer_to_server(self, server))

    def serve_registration(self) -> None:
        path = self.plugin_directory / KUBELET_SOCKET
        self._serve(path, lambda server: add_RegistrationServicer_to_server(self.manager, server))

    def stop(self) -> None:
        for path in list(self._servers):
            self._stop_serving(path)
            # The real one leaves its socket behind, refusing connections.
            with socket.socket(socket.AF_UNIX) as stale, contextlib.suppress(OSError):
                stale.bind(str(path))
        self.manager.stop()

    def wait_for(self, condition: Callable[[], T], timeout: float) -> T:
        """Like Condition.wait_for: the condition's last value."""
        with self.changed:
            return self.changed.wait_for(condition, timeout)

    def admit(self, name: str, resource: str, count: int = 1, *, uid: str = "") -> Pod:
        """Allocate to a new pod, or to one more container of pod `uid`, and start that."""
        connection = self._connection(resource)
        with self.changed:
            held = {i for pod in self.pods.values() if pod.resource == resource for i in pod.ids}
            free = [i for i in self.manager.healthy(resource) if i not in held]
        if len(free) < count:
            raise Rejected(f"requested {count} of {resource}, available {len(free)}")
        try:
            ids = list(dict.fromkeys([*_preferred(connection, free, count), *free]))[:count]
            request = api.AllocateRequest(
                container_requests=[api.ContainerAllocateRequest(devices_ids=ids)]
            )
            response = connection.plugin.Allocate(request, timeout=_CALL_DEADLINE)
        except (grpc.RpcError, ValueError) as error:
            raise _rejection(error) from error
        pod = Pod(uid or str(uuid.uuid4()), resource, ids, response.container_responses[0])
        with self.changed:
            self.pods[name] = pod
            self._save_checkpoint()
        self.start_container(name)
        return pod

    def start_container(self, name: str) -> api.ContainerAllocateResponse:
        """Every start replays the stored answer."""
        pod = self.pods[name]
        has_registered = any(each.resource == pod.resource for each in self.manager.connections)
        # Between a restart and the next registration, the real one skips the call too.
        if (
            has_registered
            and (connection := self._connection(pod.resource)).options.pre_start_required
        ):
            request = api.PreStartContainerRequest(devices_ids=pod.ids)
            try:
                connection.plugin.PreStartContainer(request, timeout=_CALL_DEADLINE)
            except (grpc.RpcError, ValueError) as error:
                raise _rejection(error) from error
        return pod.answer

    def List(
        self, request: pod_api.ListPodResourcesRequest, context: grpc.ServicerContext
    ) -> pod_api.ListPodResourcesResponse:
        response = pod_api.ListPodResourcesResponse()
        with self.changed:
            for name, pod in self.pods.items():
                listed = response.pod_resources.add(name=name, namespace="default")
                container = listed.containers.add(name="main")
                container.devices.add(resource_name=pod.resource, device_ids=pod.ids)
        return response

    def GetAllocatableResources(
        self, request: pod_api.AllocatableResourcesRequest, context: grpc.ServicerContext
    ) -> pod_api.AllocatableResourcesResponse:
        response = pod_api.AllocatableResourcesResponse()
        with self.changed:
            for resource in self.manager.devices:
                for device_id in self.manager.healthy(resource):
                    response.devices.add(resource_name=resource, device_ids=[device_id])
        return response

    def _new_manager(self) -> DeviceManager:
        return DeviceManager(self.plugin_directory, self.changed, self._save_checkpoint)

    def _connection(self, resource: str) -> Connection:
        if (connection := self.manager.connection(resource)) is None:
            raise Rejected(f"no plugin is connected for {resource}")
        return connection

    def _serve(self, path: Path, add_service: Callable[[grpc.Server], None]) -> None:
        self._stop_serving(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        workers = ThreadPoolExecutor(max_workers=64)
        server = grpc.server(workers)
        add_service(server)
        server.add_insecure_port(f"unix:{path}")
        server.start()
        self._servers[path] = server, workers

    def _stop_serving(self, path: Path) -> None:
        if path in self._servers:
            server, workers = self._servers.pop(path)
            server.stop(None).wait()
            workers.shutdown(wait=False)

    def _save_checkpoint(self) -> None:
        entries = [
            {
                "PodUID": pod.uid,
                "ContainerName": "main",
                "ResourceName": pod.resource,
                "DeviceIDs": {"-1": pod.ids},
                "AllocResp": base64.b64encode(pod.answer.SerializeToString()).decode(),
            }
            for pod in self.pods.values()
        ]
        registered = {resource: self.manager.healthy(resource) for resource in self.manager.devices}
        data = {"Data": {"PodDeviceEntries": entries or None, "RegisteredDevices": registered}}
        with contextlib.suppress(FileNotFoundError):  # Its directory may have been taken away.
            write_atomically(
                self.plugin_directory / checkpoint.FILE_NAME, json.dumps(data).encode()
            )


def _preferred(connection: Connection, free: list[str], count: int) -> list[str]:
    if not connection.options.get_preferred_allocation_available:
        return []
    request = api.PreferredAllocationRequest()
    request.container_requests.add(available_deviceIDs=free, allocation_size=count)
    response = connection.plugin.GetPreferredAllocation(request, timeout=_CALL_DEADLINE)
    return [i for i in response.container_responses[0].deviceIDs if i in free]


def _rejection(error: Exception) -> Rejected:
    return Rejected(error.details() if isinstance(error, grpc.RpcError) else str(error))
