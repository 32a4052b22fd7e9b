"""Disk identity on recorded NVMe, multipath NVMe, SCSI, virtio and USB disks."""

import pytest

NVME_WWID = "nvme.1b36-{}-51454d55204e564d65204374726c-00000001"


@pytest.mark.parametrize(
    ("recording", "label", "wwid", "model", "serial", "numa_node"),
    [
        (
            "nvme-gpt",
            "data_1",
            NVME_WWID.format("4e564d4530303031"),
            "QEMU NVMe Ctrl",
            "NVME0001",
            1,
        ),
        (
            "nvme-multipath",
            "data_1",
            NVME_WWID.format("504630303031"),
            "QEMU NVMe Ctrl",
            "PF0001",
            1,
        ),
        ("scsi-gpt", "scsi_1", "naa.5000000000000001", "QEMU HARDDISK", "5000000000000001", None),
        ("virtio-gpt", "vblk_1", "", "", "VBLK0001", 0),
        ("usb-storage", "usb_1", "", "QEMU HARDDISK", "STICK0001", None),
    ],
)
def test_a_partition_has_udev_managers_names_variables_and_hint(
    service, testbed, recording, label, wwid, model, serial, numa_node
):
    testbed.load(recording)
    service.configure(domain="ydb.tech", partitions=[{"matcher": f"^({label})$"}])
    (offered,) = service.cli_json("check")["resources"]
    (unit,) = offered["units"]
    path, prefix = f"/dev/allocated/ydb.tech/part/{label}", f"YDB_TECH_PART_{label.upper()}"
    assert (offered["name"], unit["ids"]) == (f"ydb.tech/part-{label}", [label])
    assert [(node["container_path"], node["permissions"]) for node in unit["nodes"]] == [
        (path, "rw")
    ]
    assert unit["env"] == {
        f"{prefix}_PATH": path,
        f"{prefix}_DISK_ID": wwid,
        f"{prefix}_DISK_MODEL": model,
        f"{prefix}_DISK_SERIAL": serial,
    }
    assert unit["numa_node"] == numa_node


@pytest.mark.parametrize(
    ("matcher", "name"), [("ta_(.*)", "part-1"), ("ta_", "part-data_1"), ("(?i)DA(TA)", "part-ta")]
)
def test_a_matcher_is_unanchored_and_without_a_group_gives_the_whole_label(
    service, testbed, matcher, name
):
    testbed.load("nvme-gpt")
    service.configure(partitions=[{"matcher": matcher, "domain": "own.example"}])
    assert f"own.example/{name}" in [
        each["name"] for each in service.cli_json("check")["resources"]
    ]


def test_a_batch_without_a_matcher_has_every_labelled_partition(service, testbed):
    testbed.load("nvme-gpt")
    [batch] = service.configure(batchPartitions=[{"name": "all"}]).cli_json("check")["resources"]
    assert "/dev/allocated/example.com/part/data_1" in str(batch["units"][0]["nodes"])
