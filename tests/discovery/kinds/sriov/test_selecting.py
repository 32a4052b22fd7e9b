"""Which functions each selector takes."""

from tests.discovery.kinds.sriov.cards import PF, PF_NAME, VFS, checked, pool, selected
from tests.rigs import nics

CARD, PLAIN = "0000:3b:00.0", "0000:3c:00.0"
A, B, C = "0000:3b:00.2", "0000:3b:00.3", "0000:3b:00.4"


def test_selectors_on_the_recorded_card(service, testbed):
    testbed.load("igb-sriov")
    cases = {
        "all": ({}, VFS),  # Not the PF, which has VFs.
        "ids": ({"vendors": ["15b3", "8086"], "devices": ["10CA"]}, VFS),
        "and": ({"vendors": ["15b3"], "devices": ["10ca"]}, []),
        "driver": ({"drivers": ["igbvf", "igb"]}, VFS[:3]),
        "address": ({"pciAddresses": [VFS[1], PF]}, [VFS[1]]),
        "pf": ({"pfNames": [PF_NAME.upper()]}, VFS),
        "range": ({"pfNames": [f"{PF_NAME}#0,2-7", "other#1"]}, [VFS[0], *VFS[2:]]),
        "root": ({"rootDevices": [f"{PF}#1-2"]}, VFS[1:3]),
        "root-by-name": ({"rootDevices": [PF_NAME], "pfNames": [PF]}, []),
        "link": ({"linkTypes": ["ether"]}, VFS),
        "other-link": ({"linkTypes": ["infiniband"]}, []),
        "rdma": ({"isRdma": True}, []),
        "list": ([{"pciAddresses": [VFS[0]]}, {"drivers": ["vfio-pci"]}], [VFS[0], VFS[3]]),
    }
    found = selected(service, {name: selectors for name, (selectors, _) in cases.items()})
    assert found == {name: ids for name, (_, ids) in cases.items()}


def test_a_device_goes_to_the_first_entry_that_takes_it(service, testbed):
    testbed.load("igb-sriov")
    units = checked(service, pool("first", {"pfNames": [f"{PF_NAME}#1"]}), pool("rest", {}))
    assert (list(units["first"]), list(units["rest"])) == ([VFS[1]], [VFS[0], *VFS[2:]])
    assert not service.cli_json("check")["rules_matching_nothing"]


def test_selectors_on_described_cards(service, testbed):
    ib = {"link_type": nics.INFINIBAND}
    testbed.add(
        nics.pf(CARD, "15b3:1017", "mlx5_core", [A, B, C], kind="0x020700")
        + nics.interface(CARD, "ib0", **ib)
        + [e for a in (A, B) for e in nics.vf(a, CARD, "15b3:1018", "mlx5_core", kind="0x020700")]
        + nics.vf(C, CARD, "15b3:1018", "", kind="0x020700")
        + nics.rdma(A, 1, p_key="0x0050")
        + nics.rdma(B, 2)
        + nics.function(PLAIN, "8086:1572", "i40e", acpi_index=7)
        + nics.interface(PLAIN, "eno7")
        + nics.rdma(PLAIN, 3)
        + nics.function(virtio := "0000:3f:00.0", "1af4:1041", "virtio-pci")
        + nics.interface(f"{virtio}/virtio1", "ens4")
        + nics.function("0000:3d:00.0", "8086:0d5d", "igb_uio", kind="0x120000")
        + nics.function("0000:3e:00.0", "8086:0953", "nvme", kind="0x010802")
    )
    wanted = {
        "all": {},
        "acpi": {"acpiIndexes": ["7"]},
        "ether": {"linkTypes": ["ether"]},
        "ib": {"linkTypes": ["infiniband"]},
        "key": {"pKeys": ["0x50"]},
        "default-key": {"pKeys": ["0xFFFF"]},
        "rdma": {"isRdma": True},
    }
    assert selected(service, wanted) == {
        "all": [A, B, PLAIN, virtio],
        "ether": [PLAIN],
        "acpi": [PLAIN],
        "ib": [A, B],
        "key": [A],
        "default-key": [B],
        "rdma": [A, B, PLAIN],
    }
    of_accelerators = selected(service, {"fec": {"vendors": ["8086"]}}, deviceType="accelerator")
    assert of_accelerators == {"fec": ["0000:3d:00.0"]}


def test_vfs_are_numbered_as_the_kernel_does_past_the_ninth(service, testbed):
    vfs = [f"0000:3b:{2 + number // 8:02x}.{number % 8}" for number in range(20)]
    testbed.add(nics.pf(CARD, "8086:1572", "i40e", vfs))
    testbed.add([each for address in vfs for each in nics.vf(address, CARD, "8086:154c", "iavf")])
    found = selected(service, {"some": {"rootDevices": [f"{CARD}#2,9-11,19"]}})
    assert found["some"] == [vfs[2], *vfs[9:12], vfs[19]]


def test_in_switchdev_mode_the_uplink_names_the_pf_and_gives_the_link(service, testbed):
    testbed.add(
        nics.pf(CARD, "15b3:a2d6", "mlx5_core", [A])
        + nics.interface(CARD, "en3f0pf0sf4", phys_port_name="pf0sf4", state="down")
        + nics.interface(CARD, "eth0", phys_port_name="pf0vf0", state="down")
        + nics.interface(CARD, "p0", phys_port_name="p0")
        + nics.vf(A, CARD, "15b3:101e", "mlx5_core")
        + nics.subfunction(CARD, "mlx5_core.sf.2", 4)
        + nics.subfunction(CARD, "mlx5_core.sf.3", 88)
        + nics.subfunction(CARD, "mlx5_core.eth.0", None)
    )
    sf = {"vendors": ["15b3"], "devices": ["a2d6"], "drivers": ["mlx5_core"], "auxTypes": ["sf"]}
    units = checked(
        service,
        pool("representor", {"pfNames": ["eth0"]}),
        pool("vf", {"pfNames": ["p0"]}),
        pool(
            "sf", {**sf, "pfNames": ["p0#80-90"], "pciAddresses": [CARD]}, deviceType="auxNetDevice"
        ),
        pool("rest", sf, deviceType="auxNetDevice"),
    )
    healthy = {name: [i for i, u in of.items() if u["healthy"]] for name, of in units.items()}
    assert healthy == {
        "representor": [],
        "vf": [A],
        "sf": ["mlx5_core.sf.3"],
        "rest": ["mlx5_core.sf.2"],
    }


def test_explain_says_which_selector_a_vf_fails(service, testbed):
    testbed.load("igb-sriov")
    service.configure(resourceList=[pool("net", {"vendors": ["8086"], "pfNames": ["enp129s1"]})])
    (miss,) = service.cli_json("explain", VFS[0])["misses"]
    failed = [(each["key"], each["found"]) for each in miss["conditions"] if not each["holds"]]
    assert failed == [("pfNames", f"{PF_NAME}#0")]
