"""The device-plugin API's constants, and how a resource appears in it."""

from typing import NamedTuple

from protos import bus_pb2, deviceplugin_pb2

API_VERSION = "v1beta1"
KUBELET_SOCKET = "kubelet.sock"
HEALTHY = "Healthy"
UNHEALTHY = "Unhealthy"
MAX_ID = 63
# A longer message ends the stream.
MAX_LIST_BYTES = 4 * 1024 * 1024
# Seconds from sending a list until the kubelet shows it.
LIST_TAKEN_IN_AFTER = 0.25

# On a local socket these only cost time: statistics, and pings to size the window.
SERVER_OPTIONS = (("grpc.enable_channelz", 0), ("grpc.http2.bdp_probe", 0))
CHANNEL_OPTIONS = (
    *SERVER_OPTIONS,
    # Channels otherwise share a reconnect back-off, which delays even a new one by seconds.
    ("grpc.use_local_subchannel_pool", 1),
    # The default is the percent-encoded socket path, which strict servers refuse.
    ("grpc.default_authority", "localhost"),
    ("grpc.enable_http_proxy", 0),
)


class Loss(NamedTuple):
    """Why a registration ended."""

    cause: str  # a metric label
    reason: str


def device_list(resource: bus_pb2.Resource) -> deviceplugin_pb2.ListAndWatchResponse:
    listing = deviceplugin_pb2.ListAndWatchResponse()
    for unit in resource.units:
        health = UNHEALTHY if unit.problem else HEALTHY
        for device_id in unit.ids:
            device = listing.devices.add(ID=device_id, health=health)
            if unit.HasField("numa_node"):
                device.topology.nodes.add(ID=unit.numa_node)
    return listing
