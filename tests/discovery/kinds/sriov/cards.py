"""What these tests have in common: the recorded card, and ways to ask for it."""

PF, PF_NAME = "0000:81:00.0", "enp129s0"
# The first two have their interfaces, the third's is in a pod, and the last is on vfio-pci.
VFS = ["0000:81:10.0", "0000:81:10.2", "0000:81:10.4", "0000:81:10.6"]
NET, DPDK = "intel.com/net", "intel.com/dpdk"


def pool(name, selectors, **keys):
    return {"resourceName": name, "selectors": selectors, **keys}


BY_DRIVER = [pool("net", {"drivers": ["igbvf"]}), pool("dpdk", {"drivers": ["vfio-pci"]})]


def checked(service, *entries, **config):
    """Units by ID, by resource name."""
    result = service.configure(resourceList=entries, **config).cli_json("check")
    return {
        each["name"].partition("/")[2]: {unit["name"]: unit for unit in each["units"]}
        for each in result["resources"]
    }


def selected(service, wanted, **keys):
    """The IDs that each of these selectors takes by itself, by name."""
    entries = [pool(name, each, allowOverlap=True, **keys) for name, each in wanted.items()]
    return {name: sorted(units) for name, units in checked(service, *entries).items()}
