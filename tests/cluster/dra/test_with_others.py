"""What KubeVirt and other drivers need of us.

The machine has no IOMMU and one PCIe root, so devherd sees a recording of a machine that has.
"""

import os
import shutil
import stat
from pathlib import Path

import pytest

from tests.rigs.device_metadata import BETA, as_kubevirt_reads, by_version, path_of
from tests.rigs.kubernetes import KUBELET_ROOT, NODE, busybox
from tests.rigs.real_claims import GROUP, having
from tests.rigs.waiting import wait_until

BUS_ID, ROOT = "resource.kubernetes.io/pciBusID", "resource.kubernetes.io/pcieRoot"
CARD, VFS = "0000:42:00.0", {"0000:81:00.1", "0000:81:00.2"}
OURS, THEIRS = "card.example.com", "gpu.example.org"


@pytest.fixture
def cards(cluster, claims, service, testbed):
    """A card below one root and two VFs below another. Their addresses, by device name."""
    apart = {"vfio/16": "vfio/15", "groups/16": "groups/15", "vfio0": "vfio2", "242:0": "242:2"}
    testbed.load("vfio-pci", replacing=apart)
    testbed.load("vfio-sriov-vfs")
    (vfio := Path("/dev/vfio")).mkdir()
    for name in ("vfio", "15", "16", "17"):  # For the runtime. Each is a null device.
        os.mknod(vfio / name, stat.S_IFCHR | 0o666, os.makedev(1, 3))
    match = [{"pci": "8086:10d3"}, {"pci": "1b36:0010"}]
    service.configure(
        api="dra", resources=[{"name": "card", "unit": "iommu-group", "match": match}]
    )
    claims.create_classes(service.start())
    wait_until(lambda: len(claims.devices()) == 3, claims.devices)
    service.wait_until_ready()
    yield {each["name"]: each["attributes"][BUS_ID]["string"] for each in claims.devices()}
    claims.release_all()  # The test bed stops the driver.
    shutil.rmtree(vfio)


def create(cluster, kind, name, spec):
    head = {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": {"name": name}}
    cluster.create(head | {"spec": spec})


def of_class(name, selector=None, **fields):
    selectors = [{"cel": {"expression": selector}}] if selector else []
    return {"deviceClassName": name, "selectors": selectors, **fields}


def test_dra_metadata_is_there_for_a_pod_like_virt_launcher(cluster, cards, testbed):
    choices = [
        {"name": "absent", **of_class(OURS, having("vendor", "10de"))},
        {"name": "intel", **of_class(OURS, having("vendor", "8086"))},
    ]
    nic = {"name": "nic", "firstAvailable": choices}
    create(cluster, "ResourceClaimTemplate", "any", {"spec": {"devices": {"requests": [nic]}}})
    both = {"name": "both", "exactly": of_class(OURS, having("vendor", "1b36"), count=2)}
    create(cluster, "ResourceClaim", "vfs", {"devices": {"requests": [both]}})
    sources = [
        {"name": "card", "resourceClaimTemplateName": "any"},
        {"name": "pair", "resourceClaimName": "vfs"},
    ]
    qemu = {"runAsUser": 107, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}
    container = busybox("main", claims=[{"name": "card"}, {"name": "pair"}])
    cluster.run_pod(
        "vm", {}, containers=[container | {"securityContext": qemu}], resourceClaims=sources
    )
    cluster.wait_running("vm")

    of_card, of_vfs = path_of("nic", pod_claim="card"), path_of("both", claim="vfs")
    text = cluster.exec("vm", f"cat {of_card}")
    assert as_kubevirt_reads(text, "nic")[BUS_ID] == CARD
    assert by_version(text)[BETA]["requests"][0]["name"] == "nic/intel"
    [request] = by_version(cluster.exec("vm", f"cat {of_vfs}"))[BETA]["requests"]
    assert {each["attributes"][BUS_ID]["string"] for each in request["devices"]} == VFS
    [mount] = cluster.exec("vm", f"grep {of_vfs} /proc/mounts").splitlines()
    assert "ro" in mount.split()[3].split(",")

    testbed.set_attribute(testbed.syspath(CARD), "numa_node", "3")
    testbed.event(testbed.syspath(CARD), "change")
    wait_until(
        lambda: as_kubevirt_reads(cluster.exec("vm", f"cat {of_card}"), "nic")["numaNode"] == 3,
        "the running container to see the change",
    )
    cluster.delete_pod("vm")
    assert not list((KUBELET_ROOT / "plugins_registry").glob("*.json"))


def test_dra_pod_with_a_read_only_volume_at_var_run_starts_at_the_first_try(cluster, cards):
    request = {"name": "nic", "exactly": of_class(OURS)}
    create(cluster, "ResourceClaimTemplate", "one", {"spec": {"devices": {"requests": [request]}}})
    mount = {"name": "run", "mountPath": "/var/run", "readOnly": True}
    cluster.run_pod(
        "monitor",
        {},
        containers=[busybox("main", claims=[{"name": "card"}]) | {"volumeMounts": [mount]}],
        volumes=[{"name": "run", "emptyDir": {}}],
        resourceClaims=[{"name": "card", "resourceClaimTemplateName": "one"}],
        restartPolicy="Never",
    )
    cluster.wait_running("monitor")
    assert "vfio" in cluster.exec("monitor", "ls /dev/vfio")


def test_dra_claim_is_aligned_with_another_drivers_device(cluster, cards):
    """That driver is only a slice, so the pods are scheduled and never start."""
    wanted = {"pci0000:80": VFS, "pci0000:40": {CARD}}
    gpus = [
        {"name": f"gpu{number}", "attributes": {ROOT: {"string": root}}}
        for number, root in enumerate(wanted)
    ]
    pool = {"name": NODE, "resourceSliceCount": 1}
    slice_spec = {"driver": THEIRS, "nodeName": NODE, "pool": pool, "devices": gpus}
    create(cluster, "ResourceSlice", "gpus", slice_spec)
    selectors = [{"cel": {"expression": f'device.driver == "{THEIRS}"'}}]
    create(cluster, "DeviceClass", THEIRS, {"selectors": selectors})

    for number, (root, addresses) in enumerate(wanted.items()):
        below_root = f'device.attributes["resource.kubernetes.io"].pcieRoot == "{root}"'
        requests = [
            {"name": "nic", "exactly": of_class(OURS)},
            {"name": "gpu", "exactly": of_class(THEIRS, below_root)},
        ]
        spec = {"devices": {"requests": requests, "constraints": [{"matchAttribute": ROOT}]}}
        create(cluster, "ResourceClaim", name := f"near{number}", spec)
        container = busybox("main", claims=[{"name": name}])
        sources = [{"name": name, "resourceClaimName": name}]
        cluster.run_pod(name, {}, containers=[container], resourceClaims=sources)
        path = f"/apis/{GROUP}/v1/namespaces/default/resourceclaims/{name}"
        allocation = wait_until(lambda p=path: cluster.get(p)["status"].get("allocation"), name)
        nic, gpu = (each["device"] for each in allocation["devices"]["results"])
        assert (cards[nic] in addresses, gpu) == (True, f"gpu{number}")
