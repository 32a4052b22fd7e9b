"""One device, as each dialect would ask for it."""

import os


def by_path(*paths, name="it", count=1, **entry):
    groups = [{"count": count, "paths": [{"path": str(path)} for path in paths]}]
    return {"name": name, "groups": groups, **entry}


def by_usb(*ids, name="it"):
    specs = (dict(zip(("vendor", "product"), each.split(":"), strict=True)) for each in ids)
    return {"name": name, "groups": [{"usb": [spec]} for spec in specs]}


def for_partition(dialect, label, node, **entry):
    """The config, and the name of its resource. `label` starts with db_."""
    by_label = {"subsystem": "block", "properties": {"ID_PART_ENTRY_NAME": label}}
    below_dev = os.path.relpath(node, "/dev")
    by_pattern = {"devicematch": f"^{below_dev.replace('?', '.')}$", "nummaxdevices": 1}
    entries = {
        "partitions": ({"matcher": f"^db_({label[3:]})$"}, f"part-{label[3:]}"),
        "batchPartitions": ({"name": "it", "matcher": f"^{label}$"}, "batch-it"),
        "devices": (by_path(node), "it"),
        # Of several nodes, the first in the tests' recordings.
        "smarterDevices": (by_pattern, below_dev.replace("?", "b")),
        "resources": ({"name": "native", "match": by_label}, "native"),
    }
    written, resource = entries[dialect]
    return {dialect: [written | entry]}, resource


DIALECTS = ("partitions", "batchPartitions", "devices", "smarterDevices", "resources")
