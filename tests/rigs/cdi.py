"""Reading CDI files as a container runtime does, and then stricter."""

import contextlib
import json
import os
import re
import stat

_KIND = r"[A-Za-z]([\w.-]*[A-Za-z0-9])?/[A-Za-z]([\w.-]{0,61}[A-Za-z0-9])?"
_NAME = r"[A-Za-z0-9]([\w.:-]*[A-Za-z0-9])?"
_NODE_KEYS = {"path", "hostPath", "type", "major", "minor", "fileMode", "permissions", "uid", "gid"}


class Unresolvable(Exception):
    """The container cannot be created."""


def specs(folder):
    """Every file, checked. There may be no moment at which one is invalid."""
    found = []
    for path in folder.glob("*.json"):
        with contextlib.suppress(FileNotFoundError):
            found.append(_checked(json.loads(path.read_text())))
    return found


def entries(folder):
    """The edits by CDI ID."""
    pairs = [
        (f"{spec['kind']}={device['name']}", device["containerEdits"])
        for spec in specs(folder)
        for device in spec["devices"]
    ]
    assert len(dict(pairs)) == len(pairs), "a repeated ID disables both entries"
    return dict(pairs)


def device_numbers(folder, ids):
    """What a container that is created now with these IDs gets, by its own paths."""
    known, numbers = entries(folder), {}
    for each in ids:
        if each not in known:
            raise Unresolvable(each)
        for node in known[each].get("deviceNodes", ()):
            numbers[node["path"]] = _device_number(node)
    return numbers


def _device_number(node):
    if node.get("type") and node.get("major"):
        return os.makedev(node["major"], node.get("minor", 0))
    with contextlib.suppress(FileNotFoundError):
        found = os.lstat(node.get("hostPath", node["path"]))  # Links are not followed.
        if stat.S_ISCHR(found.st_mode) or stat.S_ISBLK(found.st_mode):
            return found.st_rdev
    raise Unresolvable(f"{node} is no device node")


def _checked(spec):
    assert spec.keys() == {"cdiVersion", "kind", "devices"}, spec
    assert re.fullmatch(_KIND, spec["kind"], re.ASCII), spec
    assert spec["devices"], spec
    needs = ["0.3.0", *["0.6.0"] * ("." in spec["kind"].partition("/")[2])]
    for device in spec["devices"]:
        assert device.keys() == {"name", "containerEdits"}, device
        assert re.fullmatch(_NAME, device["name"], re.ASCII), device
        needs += ["0.5.0"] * device["name"][0].isdigit() + _needs_of(device["containerEdits"])
    assert spec["cdiVersion"] == max(needs), f"the lowest that fits is {max(needs)}: {spec}"
    return spec


def _needs_of(edits):
    assert any(edits.values()), "empty edits void the file"
    assert edits.keys() <= {"env", "deviceNodes", "mounts"}, edits
    nodes, mounts = edits.get("deviceNodes", ()), edits.get("mounts", ())
    assert all(each.find("=") > 0 for each in edits.get("env", ())), edits
    for node in nodes:
        assert {"path"} <= node.keys() <= _NODE_KEYS, node
        assert re.fullmatch("[rwm]*", node.get("permissions", "")), node
    for mount in mounts:
        assert mount.keys() - {"type", "options"} == {"hostPath", "containerPath"}, mount
    return ["0.5.0" for n in nodes if "hostPath" in n] + ["0.4.0" for m in mounts if "type" in m]
