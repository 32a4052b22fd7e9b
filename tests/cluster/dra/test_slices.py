"""What the real API server makes of the slices."""

from plugins.dra.devices import quantity
from tests.cluster.dra.partitions import check_inside, offer
from tests.rigs.kubernetes import NODE
from tests.rigs.real_claims import DRIVER, attributes_of
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until


def test_dra_slices_are_accepted_as_sent_and_never_rewritten(
    cluster, claims, account, service, disk
):
    partition = disk.plug("dra_a")
    # One more than fits into a slice.
    offer(service, claims, *[partition] * 129, shares=129)
    slices, writes = claims.slices(), account.slice_writes()
    node = cluster.node()["metadata"]
    assert len(slices) == 2
    for each in slices:
        assert each["spec"]["pool"] == slices[0]["spec"]["pool"]
        assert (each["spec"]["pool"]["name"], each["spec"]["pool"]["resourceSliceCount"]) == (
            NODE,
            2,
        )
        assert [owner["uid"] for owner in each["metadata"]["ownerReferences"]] == [node["uid"]]
    device = claims.devices()[0]
    assert device["capacity"] == {"size": {"value": "1Mi"}}
    assert attributes_of(device) == {
        "resource": resource("disk"),
        "family": resource("disk"),
        "unit": f"part-{partition.guid}",
        "subsystem": "block",
        "serial": "SN-dra_a",
        "label": "dra_a",
        "numaNode": -1,
        **dict.fromkeys(("vendor", "product", "model", "pciAddress"), ""),
    }

    # A new process knows only what the server stored, so it would rewrite whatever that changed.
    service.stop()
    listed = len(account.calls("resourceslices", "list"))
    service.start().wait_until_ready()
    wait_until(lambda: account.calls("resourceslices", "list")[listed:], "the slices to be read")
    claims.start_pod("sized", f'device.capacity["{DRIVER}"].size.compareTo(quantity("1Mi")) == 0')
    check_inside(cluster, "sized", partition)
    assert (claims.slices(), account.slice_writes()) == (slices, writes)


def test_dra_sizes_are_spelt_as_the_api_server_spells_them(cluster, claims):
    """Otherwise a stored slice would never equal the wanted one."""
    real_disks = (500_107_862_016, 1_000_204_886_016, 80 << 30, 2 * 10**12)
    sizes = [quantity(size) for size in (0, 512, 1536, 64_000, 1_024_000, 1 << 60, *real_disks)]
    capacity = {f"size{number}": {"value": size} for number, size in enumerate(sizes)}
    cluster.create(
        {
            "apiVersion": f"resource.k8s.io/{claims.version}",
            "kind": "ResourceSlice",
            "metadata": {"name": "sizes"},
            "spec": {
                "driver": "sizes.example.com",
                "nodeName": NODE,
                "pool": {"name": NODE, "resourceSliceCount": 1},
                "devices": [{"name": "all", "capacity": capacity}],
            },
        }
    )
    assert claims.devices() == [{"name": "all", "capacity": capacity}]
