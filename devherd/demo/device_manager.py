"""One life of a kubelet's device manager, as strict as the real one.

It dials a plugin before it answers Register, never redials, and forgets every plugin when it
stops.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from chassis.kubelet.api import API_VERSION, CHANNEL_OPTIONS, HEALTHY, MAX_LIST_BYTES
from chassis.names import resource_fault
from protos import deviceplugin_pb2 as api
from protos.deviceplugin_pb2_grpc import DevicePluginStub, RegistrationServicer

_DIAL_DEADLINE = 10.0


@dataclass(eq=False)
class Connection:
    resource: str
    endpoint: str
    channel: grpc.Channel
    plugin: DevicePluginStub
    options: api.DevicePluginOptions
    lists: list[api.ListAndWatchResponse] = field(default_factory=list)
    listed_at: float = 0.0  # CLOCK_MONOTONIC
    is_open: bool = True
    is_tracked: bool = True  # whether the end of its stream will be noticed


class DeviceManager(RegistrationServicer):
    slot_per_endpoint = False  # as 1.37 tracks plugins. Up to 1.35 a resource has a single slot.

    def __init__(
        self, directory: Path, changed: threading.Condition, save_checkpoint: Callable[[], None]
    ) -> None:
        self.devices: dict[str, dict[str, bool]] = {}  # whether healthy, by resource and ID
        self.connections: list[Connection] = []  # all there have been
        self._slots: dict[str, list[Connection]] = {}  # the last gets the calls
        self._directory = directory
        self._changed = changed
        self._save_checkpoint = save_checkpoint
        self._readers: list[threading.Thread] = []
        self._stopped = False

    def connection(self, resource: str) -> Connection | None:
        with self._changed:
            return next(reversed(self._slots.get(resource, [])), None)

    def healthy(self, resource: str) -> list[str]:
        with self._changed:
            return sorted(i for i, healthy in self.devices.get(resource, {}).items() if healthy)

    def Register(self, request: api.RegisterRequest, context: grpc.ServicerContext) -> api.Empty:
        resource = request.resource_name
        if request.version != API_VERSION:
            context.abort(grpc.StatusCode.UNKNOWN, f"version {request.version!r} is not supported")
        if fault := resource_fault(resource):
            context.abort(grpc.StatusCode.UNKNOWN, f"the resource name is invalid: {fault}")
        with self._changed:
            endpoints = [each.endpoint for each in self._slots.get(resource, [])]
        if self.slot_per_endpoint and request.endpoint in endpoints:
            context.abort(grpc.StatusCode.UNKNOWN, "device plugin already connected")
        options = (*CHANNEL_OPTIONS, ("grpc.max_receive_message_length", MAX_LIST_BYTES))
        channel = grpc.insecure_channel(f"unix:{self._directory / request.endpoint}", options)
        plugin = DevicePluginStub(channel)
        dial = plugin.GetDevicePluginOptions.future(
            api.Empty(), timeout=_DIAL_DEADLINE, wait_for_ready=True
        )

        def give_up() -> None:
            dial.cancel()

        if not context.add_callback(give_up):
            give_up()
        try:
            connection = Connection(resource, request.endpoint, channel, plugin, dial.result())
        except (grpc.RpcError, grpc.FutureCancelledError):
            channel.close()
            if not self.slot_per_endpoint and (live := self.connection(resource)):
                live.is_tracked = False  # The failed one had taken its slot.
            context.abort(grpc.StatusCode.UNKNOWN, "failed to dial device plugin")
        self.connect(connection)
        return api.Empty()

    def connect(self, connection: Connection) -> None:
        with self._changed:
            if self._stopped:
                connection.channel.close()
                return
            others = self._slots.get(connection.resource, []) if self.slot_per_endpoint else []
            self._slots[connection.resource] = [*others, connection]
            self.connections.append(connection)
            self._readers.append(threading.Thread(target=self._read_lists, args=[connection]))
            self._readers[-1].start()

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
        for connection in self.connections:
            connection.channel.close()
        for reader in self._readers:
            reader.join()

    def _read_lists(self, connection: Connection) -> None:
        try:
            for listing in connection.plugin.ListAndWatch(api.Empty()):
                self._take_list(connection, listing)
        except (grpc.RpcError, ValueError):  # ValueError: the channel was closed first.
            pass
        self._disconnect(connection)

    def _take_list(self, connection: Connection, listing: api.ListAndWatchResponse) -> None:
        with self._changed:
            connection.listed_at = time.monotonic()
            connection.lists.append(listing)
            if not self._stopped:
                devices = {device.ID: device.health == HEALTHY for device in listing.devices}
                self.devices[connection.resource] = devices
                self._save_checkpoint()
            self._changed.notify_all()

    def _disconnect(self, connection: Connection) -> None:
        resource, closing = connection.resource, [connection]
        with self._changed:
            connection.is_open = False
            slots = self._slots.get(resource, [])
            if not all(each.is_tracked for each in slots):
                self._changed.notify_all()
                return
            if self.slot_per_endpoint:
                self._slots[resource] = [each for each in slots if each is not connection]
            else:  # Whichever stream ends, the connection in the slot is the one closed.
                closing, self._slots[resource] = [connection, *slots], []
            if slots and not self._slots[resource]:
                self.devices[resource] = dict.fromkeys(self.devices.get(resource, {}), False)
            self._changed.notify_all()
        for each in closing:
            each.channel.close()
