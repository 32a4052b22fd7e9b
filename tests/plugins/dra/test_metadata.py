"""The files in which a container reads its devices' attributes."""

import contextlib
import json
import os
import stat

from chassis.files import try_lock
from chassis.state.claims import FILE_NAME
from tests.rigs import gadgets
from tests.rigs.claims import DRIVER, result
from tests.rigs.device_metadata import (
    ALPHA,
    BETA,
    as_kubevirt_reads,
    by_version,
    mounted,
    path_of,
)
from tests.rigs.folders import remove_folder
from tests.rigs.volumes import Volume
from tests.rigs.waiting import wait_until

BUS_ID = "resource.kubernetes.io/pciBusID"


def on_host(node):
    return {path for path in node.watcher.directory.iterdir() if not path.is_socket()}


def test_each_request_has_a_file_where_kubernetes_says_until_it_is_unprepared(node, sticks, api):
    units = [sticks.plug(f"cow{number}") for number in range(6)]
    node.configure(sticks.rule("cow")).start(umask=0o077).wait_until_ready()
    cows, cdi_dir = list(node.wait_for_units(*units).values()), node.service.cdi_dir
    results = result(cows[0], "left"), result(cows[1], "right/any"), result(cows[2], "right/any")
    claim = node.claim("mine", result("gpu-0", "gpu", driver="gpu.example.org"), *results)
    answer = node.prepare(claim)
    assert list(mounted(cdi_dir, answer, "left")) == [path_of("left", claim="mine")]
    [(inside, file)] = mounted(cdi_dir, answer, "right").items()
    assert inside == path_of("right", claim="mine")
    assert stat.S_IMODE(file.stat().st_mode) == 0o644
    assert file.name.startswith(".")  # The kubelet passes over it.
    [published] = [each["spec"]["devices"] for each in api.slices.values()]
    attributes = {each["name"]: each["attributes"] for each in published}
    devices = [
        {"driver": DRIVER, "pool": "node-1", "name": name, "attributes": attributes[name]}
        for name in cows[1:3]
    ]
    assert list(by_version(file.read_text()).values()) == [
        {
            "apiVersion": version,
            "kind": "DeviceMetadata",
            "metadata": {"name": "mine", "namespace": "default", "uid": claim.uid, "generation": 1},
            "requests": [{"name": name, "devices": devices}],
        }
        for version, name in ((BETA, "right/any"), (ALPHA, "right"))
    ]

    # The replicas of a template have one path, each to a file of its own.
    replicas = [node.claim(f"pod{n}-cow", cows[n], pod_claim="cow") for n in (3, 4)]
    for number, each in enumerate([node.prepare(each) for each in replicas], start=3):
        [(inside, file)] = mounted(cdi_dir, each).items()
        assert inside == path_of("main", pod_claim="cow")
        assert by_version(file.read_text())[BETA]["podClaimName"] == "cow"
        assert as_kubevirt_reads(file.read_text(), "main") == {
            key: value for key, value in node.pool()[cows[number]].items() if key != "size"
        }
    odd = node.claim("odd", cows[5], pod_claim="../../elsewhere")
    assert list(mounted(cdi_dir, node.prepare(odd))) == [path_of("main", claim="odd")]

    node.driver.unprepare(*replicas, odd)
    assert on_host(node) == set(mounted(cdi_dir, answer).values())
    node.unprepare(claim)
    assert not on_host(node)


def test_a_rule_that_mounts_run_read_only_gets_no_file_below_that(node, sticks, folder):
    """The runtime could not make the mount point, and no container would start."""
    unit = sticks.plug("cow0")
    node.start(sticks.rule("cow", mounts=[{"path": str(folder), "containerPath": "/run"}]))
    answer = node.prepare(node.claim("mine", node.wait_for_units(unit)[unit]))
    assert list(mounted(node.service.cdi_dir, answer)) == ["/run"]


def mounting(volume, **mount):
    """The spec of a pod whose first container has the claim "mine"."""
    main = {"name": "main", "resources": {"claims": [{"name": "c"}]}}
    of_other = {"name": "v", "mountPath": "/run", "readOnly": True}
    return {
        "containers": [
            main | {"volumeMounts": [{"name": "v", **mount}]},
            {"name": "other", "volumeMounts": [of_other]},
        ],
        "volumes": [{"name": "v", **volume}],
        "resourceClaims": [{"name": "c", "resourceClaimName": "mine"}],
    }


def test_a_pod_with_a_read_only_volume_over_the_file_gets_none(node, service, sticks, api):
    unit, host_path = sticks.plug("cow0"), {"hostPath": {"path": "/run"}}
    api.core.add_pod("writing", spec=mounting(host_path, mountPath="/var/run"))
    api.core.add_pod("beside", spec=mounting({"secret": {}}, mountPath="/var/run/kubernetes"))
    node.start(sticks.rule("cow"))
    claim = node.claim("mine", node.wait_for_units(unit)[unit])
    answer = node.prepare(claim)
    assert mounted(service.cdi_dir, answer)

    api.core.add_pod("second", spec=mounting({"configMap": {}}, mountPath="/run/"))
    wait_until(lambda: not mounted(service.cdi_dir, answer), "the mount to go")
    with api.outage():
        service.stop()
        remove_folder(service.cdi_dir)
        service.start()
        node.wait_for_container(answer, sticks.folder / "cow0")
        assert not mounted(service.cdi_dir, answer)


def test_the_file_follows_its_device_also_in_a_running_container_and_through_a_reboot(
    node, service, testbed, api
):
    def plug(**attributes):
        card = gadgets.pci_function("0000:01:00.0", "10de:1eb8", "vfio-pci", 5, **attributes)
        return testbed.add(card + gadgets.vfio_group(5))

    def wait_for_numa_node(read, number):
        wait_until(lambda: as_kubevirt_reads(read(), "main").get("numaNode") == number, read)
        return by_version(read())[BETA]["metadata"]["generation"]

    card, group = plug(numa_node=10)
    node.start({"name": "card", "unit": "iommu-group", "match": {"pci": "10de:1eb8"}})
    claim = node.claim("vm-card", result(node.wait_for_units("5")["5"], "main/new"), pod_claim="c")
    answer = node.prepare(claim)
    [(inside, file)] = mounted(service.cdi_dir, answer).items()
    assert as_kubevirt_reads(file.read_text(), "main")[BUS_ID] == "0000:01:00.0"

    with file.open("rb") as held:  # A mount stays with its file as a descriptor does.

        def running():
            return os.pread(held.fileno(), 1 << 16, 0).decode()

        testbed.set_attribute(card, "numa_node", "1")
        testbed.event(card, "change")
        assert wait_for_numa_node(running, 1) == 2
        node.kill_driver()
        assert node.prepare(claim) == answer
        assert wait_for_numa_node(running, 1) == 2
        testbed.remove(group)
        testbed.remove(card)
        wait_until(lambda: as_kubevirt_reads(running(), "main") == {}, running)

    # A reboot empties the CDI directory, and the API server may be late.
    service.stop()
    remove_folder(service.cdi_dir)
    plug(numa_node=0)
    (stray := file.with_name(file.name.replace(claim.uid, "ended"))).touch()
    (foreign := file.with_name(file.name.replace(DRIVER, f"{DRIVER}.other"))).touch()
    with api.outage():
        service.start()
        wait_until(lambda: mounted(service.cdi_dir, answer) == {inside: file}, "the mount")
        assert wait_for_numa_node(file.read_text, 0) > 2
    wait_until(lambda: not stray.exists(), "the file of an ended claim to go")
    file.unlink()
    wait_until(lambda: file.exists() and BUS_ID in file.read_text(), "the file to be back")
    assert foreign.exists()


def test_claims_of_an_earlier_release_get_their_files_while_that_one_still_leads(
    node, cows, service, api
):
    def as_the_earlier_release_left_it():
        record = json.loads(path.read_text())
        for each in record["claims"]:
            del each["pod_claim"], each["devices"][0]["subrequest"]
        path.write_text(json.dumps(record))
        for file in on_host(node):
            file.unlink()

    path = service.state_dir / FILE_NAME
    gone = node.claim("gone", cows[0], uid="0")
    claim = node.claim("pod-cow", result(cows[1], "main/any"), pod_claim="cow")
    ended, answer = node.prepare(gone), node.prepare(claim)
    stored = api.claims.pop(("default", "gone"))
    with api.outage():
        node.kill_driver(leaving=as_the_earlier_release_left_it)
        assert node.prepare(claim) == answer
        assert not mounted(service.cdi_dir, answer)  # Its path cannot be told yet.
        service.stop()
        leader = try_lock(service.state_dir / f"cdi-{DRIVER}.lock")
        former = list(node.watcher.drivers)
        service.start()
        node.watcher.wait_for_driver(other_than=former)
    try:
        files = wait_until(lambda: mounted(service.cdi_dir, answer), "the mount")
    finally:
        os.close(leader)
    text = files[path_of("main", pod_claim="cow")].read_text()
    assert by_version(text)[BETA]["requests"][0]["name"] == "main/any"
    assert node.container(ended)
    assert not mounted(service.cdi_dir, ended)

    # After a reboot the kubelet asks again, and starts the container at once.
    api.claims["default", "gone"] = stored
    assert list(mounted(service.cdi_dir, node.prepare(gone))) == [path_of("main", claim="gone")]


def test_a_prepare_that_cannot_write_the_file_says_where_and_keeps_nothing(root, node, sticks):
    node.watcher.close()
    node.watcher.directory.rmdir()
    with contextlib.ExitStack() as stack:
        volume = stack.enter_context(contextlib.closing(Volume(node.watcher.directory)))
        node.watcher.start()
        unit = sticks.plug("cow0")
        device = node.start(sticks.rule("cow")).wait_for_units(unit)[unit]
        stack.callback(node.service.stop)
        with volume.full():
            claim = node.claim("early", device)
            assert "plugins_registry (No space" in node.driver.prepare(claim)[claim.uid].error
        assert not on_host(node)
        assert mounted(node.service.cdi_dir, node.prepare(node.claim("later", device)))
