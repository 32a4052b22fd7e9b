"""What the cluster learns of a device, and what a container gets of it."""

from discovery.output.store import FILE_NAME
from protos.drahealth_pb2 import HEALTHY, UNHEALTHY
from tests.rigs import cdi, gadgets
from tests.rigs.claims import cdi_ids
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until


def by_resource(node, count):
    wait_until(lambda: len(node.pool() or ()) == count, node.pool)
    return {each["resource"].partition("/")[2]: each for each in node.pool().values()}


def test_attributes_are_always_all_there_and_hostile_text_fits_the_limits(node, testbed):
    testbed.load("nvme-gpt")
    hostile = '../é盘"%s{x}' * 20
    testbed.add(gadgets.serial_adapter(1, 0, "A1") + gadgets.serial_adapter(2, 1, hostile))
    node.start(
        {"name": "disk", "match": {"name": "nvme0n1p1"}},
        {"name": "foreign", "match": {"name": "nvme0n1p3"}},
        {"name": "radio", "match": {"name": "ttyUSB0"}},
        {"name": "hostile", "match": {"name": "ttyUSB1"}},
    )
    found = by_resource(node, 4)
    assert found["disk"] == {
        "resource": resource("disk"),
        "family": resource("disk"),
        "unit": found["disk"]["unit"],
        "subsystem": "block",
        "vendor": "1b36",
        "product": "0010",
        "serial": "NVME0001",
        "model": "QEMU NVMe Ctrl",
        "label": "data_1",
        "pciAddress": "0000:81:00.0",
        "numaNode": 1,
        "size": "2Mi",
        "resource.kubernetes.io/pcieRoot": "pci0000:80",
        "resource.kubernetes.io/numaNode": 1,
    }
    radio = {"subsystem": "tty", "vendor": "10c4", "product": "ea60", "serial": "A1"}
    assert (radio | {"label": "", "numaNode": -1}).items() <= found["radio"].items()
    assert found["foreign"]["label"] == "données-ü盘"
    assert found["hostile"]["serial"]
    # CEL fails on a missing attribute, and does not just pass the device over.
    ours = {name for name in found["disk"] if "/" not in name}
    assert all(each.keys() >= ours for each in found.values())


def test_an_entry_follows_its_disk_and_never_leads_to_another(node, new_disk, udevd):
    ours, other = new_disk(), new_disk()
    partition = ours.plug("db_ours")
    other.plug("spare")
    udevd.settle()
    node.start(partitions=[{"matcher": "db_(.*)"}])
    claim = node.claim("mine", node.wait_for_units("ours")["ours"])
    answer = node.prepare(claim)
    node.wait_for_container(answer, partition.node)

    ours.swap_kernel_names_with(other)
    udevd.settle()
    node.wait_for_container(answer, partition.node)
    partition.unplug()
    wait_until(lambda: not cdi.entries(node.service.cdi_dir), "the entry to go")
    partition.plug()
    udevd.settle()
    node.wait_for_container(answer, partition.node)

    partition.replace("db_ours")
    node.service.wait_for_status(lambda s: "had this ID before" in str(s.resources), "the change")
    node.wait_for_container(answer)

    # Once discovery has forgotten the old one, only the claim's own record can tell.
    node.service.stop()
    (node.service.state_dir / FILE_NAME).unlink()
    node.service.start().wait_until_ready()
    node.wait_for_units("ours")
    assert "other hardware" in node.driver.prepare(claim)[claim.uid].error
    assert node.container(answer) is None


def test_variables_and_mounts_come_along_at_the_lowest_version(node, sticks, folder):
    unit = sticks.plug("cow0")
    mounts = [{"path": str(folder), "containerPath": "/data"}]
    options = {"containerPath": "/dev/cow", "permissions": "r", "env": {"MOO": "loud"}}
    null = {"name": "null", "match": {"path": "/dev/null"}}
    names = node.start(sticks.rule("cow", mounts=mounts, **options), null).wait_for_units(
        unit, "null"
    )
    answer = node.prepare(node.claim("cow", names[unit]))
    edits = cdi.entries(node.service.cdi_dir)[cdi_ids(answer)[0]]
    assert [(n["path"], n["permissions"]) for n in edits["deviceNodes"]] == [("/dev/cow", "r")]
    assert {"MOO=loud", "EXAMPLE_COM_COW_PATHS=/dev/cow"} <= set(edits["env"])
    mount, _metadata = edits["mounts"]
    assert (mount["hostPath"], mount["containerPath"]) == (str(folder), "/data")
    assert "ro" in mount["options"]
    node.prepare(node.claim("null", names["null"], uid="abcdef"))
    versions = sorted(spec["cdiVersion"] for spec in cdi.specs(node.service.cdi_dir))
    assert versions == ["0.3.0", "0.5.0"]


def test_health_is_sent_on_connect_on_change_and_again_and_at_rest_nothing_is_written(
    node, cows, sticks, api
):
    stream = node.driver.watch_health("v1")
    assert stream.wait_for(cows[0], HEALTHY).device.pool_name == "node-1"
    assert {name: each.health for name, each in stream.reports[0].items()} == dict.fromkeys(
        cows, HEALTHY
    )
    sticks.unplug("cow0")
    assert stream.wait_for(cows[0], UNHEALTHY).message
    node.wait_for_units(sticks.id_of("cow1"), sticks.id_of("cow2"))
    sticks.plug("cow0")
    stream.wait_for(cows[0], HEALTHY)
    node.wait_for_units(*(sticks.id_of(f"cow{number}") for number in range(3)))

    calls, reports = api.count(), len(stream.reports)
    wait_until(lambda: len(stream.reports) > reports, "health to be repeated")
    assert api.count() == calls
