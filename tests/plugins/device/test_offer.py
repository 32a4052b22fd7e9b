"""The plugin's answers."""

import pytest

from plugins.device.offer import Offer
from plugins.hand_over import Refusal
from protos.bus_pb2 import Mount, Node, Resource, Unit
from protos.deviceplugin_pb2 import ContainerPreferredAllocationRequest


def unit(name, **fields):
    return Unit(name=name, ids=[f"{name}{share}" for share in range(3)], **fields)


@pytest.mark.parametrize(
    ("placement", "available", "must", "size", "chosen"),
    [
        (Resource.SPREAD, "a0 a1 a2 b0 b1 b2", "", 2, "a0 b0"),
        (Resource.SPREAD, "a0 a1 a2 b2", "", 3, "a0 b2 a1"),
        (Resource.SPREAD, "a2 b0 b1 b2", "", 1, "b0"),
        (Resource.SPREAD, "a2 b0 b1 b2", "b1", 2, "b1 a2"),
        (Resource.PACK, "a0 a1 a2 b1 b2", "", 2, "b1 b2"),
        (Resource.PACK, "a0 a1 a2 b1 b2", "a2", 2, "a2 a0"),
        (Resource.ANY, "b0 a1", "", 1, "a1"),
        (Resource.SPREAD, "unknown c0 a0", "", 3, "a0"),
    ],
)
def test_preference(placement, available, must, size, chosen):
    units = [unit("a"), unit("b"), unit("c", problem="gone")]
    request = ContainerPreferredAllocationRequest(
        available_deviceIDs=available.split(),
        must_include_deviceIDs=must.split(),
        allocation_size=size,
    )
    assert Offer(Resource(units=units, placement=placement)).prefer(request) == chosen.split()


def test_what_units_have_in_common_is_given_once_and_their_variables_are_joined():
    control = Node(host_path="/dev/ctl", container_path="/dev/ctl", permissions="rw")
    library = Mount(host_path="/lib", container_path="/usr/lib", read_only=True)
    units = [
        unit(name, nodes=[control], mounts=[library], env={"WHICH": name, "SAME": "x"})
        for name in "ab"
    ]
    answer = Offer(Resource(units=units)).allocate(["b0", "a1", "a0"])
    assert [device.container_path for device in answer.devices] == ["/dev/ctl"]
    assert [(mount.container_path, mount.read_only) for mount in answer.mounts] == [
        ("/usr/lib", True)
    ]
    assert answer.envs == {"WHICH": "a,b", "SAME": "x"}


def test_numa_node_zero_is_a_hint_and_none_is_not():
    listing = Offer(Resource(units=[unit("a", numa_node=0), unit("b")])).listing
    assert [node.ID for node in listing.devices[0].topology.nodes] == [0]
    assert not listing.devices[3].HasField("topology")


def test_cdi_names_are_given_once_and_a_request_can_be_capped():
    units = [unit(name, cdi_devices=[f"example.com/gpu={name}"]) for name in "ab"]
    offer = Offer(Resource(name="example.com/gpu", units=units, most_per_container=2))
    assert [each.name for each in offer.allocate(["a0", "a1"]).cdi_devices] == ["example.com/gpu=a"]
    with pytest.raises(Refusal, match=r"at most 2 of example\.com/gpu, not 3"):
        offer.allocate(["a0", "a1", "b0"])
