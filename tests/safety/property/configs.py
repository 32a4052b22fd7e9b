"""Generated config entries: the text that devherd reads, and what their author means by it."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch

from tests.safety.property.kernel_devices import GPU

NAMES = ("a", "b", "c")
OPT_IN_CHANCE = 0.08
# In the order of precedence.
_SECTIONS = (
    "partitions",
    "batchPartitions",
    "devices",
    "smarterDevices",
    "permittedHostDevices",
    "resources",
)
_BORROWED = {
    "partitions": "udev-manager",
    "batchPartitions": "udev-manager",
    "devices": "generic",
    "smarterDevices": "smarter",
}
_BY_KIND = {
    "disk": {"subsystem": "block", "devtype": "disk", "name": "sd.*|nvme.*"},
    "partition": {"subsystem": "block", "devtype": "partition"},
    "volume": {"subsystem": "block", "properties": {"DM_VG_NAME": "vg.*"}},
    "sg": {"subsystem": "scsi_generic"},
    "ng": {"subsystem": "nvme-generic"},
    "controller": {"subsystem": "nvme"},
    "tty": {"subsystem": "tty"},
    "usb": {"subsystem": "usb", "name": "1-.*"},
    "group": {"subsystem": "vfio"},
}
_GLOBS = {
    "disk": "/dev/sd?",
    "partition": "/dev/disk/by-partlabel/*",
    "volume": "/dev/mapper/*",
    "sg": "/dev/sg*",
    "tty": "/dev/ttyUSB*",
    "usb": "/dev/bus/usb/001/*",
    "group": "/dev/vfio/[0-9]*",
}


def _nothing(device):
    return False


@dataclass(frozen=True)
class Entry:
    section: str
    body: dict
    wants: Callable = field(compare=False)
    # Which of the devices that it wants go to one pod: "each" alone, by "thing", or "all".
    together: str = "each"
    excludes: Callable = field(default=_nothing, compare=False)
    extra: str = ""  # a path that comes with every unit
    is_extra_common: bool = False  # All who have it as an extra node share it.
    shares: int = 1
    name: str = ""
    api: str = "device-plugin"
    allows_overlap: bool = False
    allows_host_use: bool = False

    @property
    def dialect(self):
        """Set if its own tool lets two entries have one node."""
        return _BORROWED.get(self.section, "")

    def gives(self, resource):
        if self.section == "partitions":
            return resource.startswith(f"{self.name}.example.com/")
        if self.section == "smarterDevices":  # A config has one at most.
            return resource.startswith("smarter-devices/")
        prefix = "batch-" * (self.section == "batchPartitions")
        return resource == f"example.com/{prefix}{self.name}"

    def as_written(self):
        written = {**self.body, "allowOverlap": self.allows_overlap}
        written["allowHostUse"] = self.allows_host_use
        written = {key: value for key, value in written.items() if value}
        if self.section == "permittedHostDevices":
            own = {"resourceName": f"example.com/{self.name}", "externalResourceProvider": True}
            return {**written, **own}
        if self.section == "partitions":
            return {**written, "api": self.api, "domain": f"{self.name}.example.com"}
        if self.section == "smarterDevices":
            return {**written, "api": self.api, "nummaxdevices": self.shares}
        written |= {"api": self.api, "name": self.name}
        if self.section == "devices":
            return {**written, "groups": [{**e, "count": self.shares} for e in written["groups"]]}
        key = "count" if self.section == "batchPartitions" else "shares"
        return {**written, **({key: self.shares} if self.shares > 1 else {})}

    @property
    def can_have_shares(self):
        is_passthrough = self.body.get("unit") in ("usb-set", "iommu-group")
        return not is_passthrough and self.section not in ("partitions", "permittedHostDevices")


def in_precedence(entries):
    return sorted(entries, key=lambda e: (_SECTIONS.index(e.section), "selectors" in e.body))


def text_of(entries):
    config = {"domain": "example.com"}
    for entry in entries:
        if entry.section == "permittedHostDevices":
            key = "usb" if "selectors" in entry.body else "pciHostDevices"
            config.setdefault(entry.section, {}).setdefault(key, []).append(entry.as_written())
        else:
            config.setdefault(entry.section, []).append(entry.as_written())
    return json.dumps(config)


def is_at(device, glob):
    return any(fnmatch(path, glob) for path in (device.node, *device.links))


def new_entry(name, devices, random, others):
    """One that matches some of these devices, in any dialect that can."""
    target = random.choice([each for each in devices if each.kind])
    forms = [*_native(target, devices, random), *_borrowed(target, devices, random)]
    if any(each.section == "smarterDevices" for each in others):
        forms = [each for each in forms if each.section != "smarterDevices"]
    return with_new_terms(replace(random.choice(forms), name=name), random)


def with_new_terms(entry, random):
    has_api = entry.section != "permittedHostDevices"
    return replace(
        entry,
        shares=random.choice((1, 1, 2)) if entry.can_have_shares else 1,
        api="dra" if has_api and random.random() < 0.3 else "device-plugin",
        allows_overlap=random.random() < OPT_IN_CHANCE,
        allows_host_use=random.random() < OPT_IN_CHANCE,
    )


def _path_to(target, random):
    """With the devices that it leads to, and how they make units."""
    if target.kind in ("usb", "group") and random.random() < 0.3:
        folder = "/dev/bus/usb" if target.kind == "usb" else "/dev/vfio"
        return folder, lambda d: d.node.startswith(folder), "all"
    # The link that all namespaces of a drive want names none of them.
    links = [each for each in target.links if not re.search(r"Drive_S\d+(-|$)|Bridge_|_-0", each)]
    glob = random.choice([target.node, *links[:1], _GLOBS.get(target.kind, target.node)])
    return glob, lambda d: is_at(d, glob), "each"


def _native(target, devices, random):
    kind, model = target.kind, target.model
    if kind == "function":
        body = {"unit": "iommu-group", "match": {"pci": model}}
        entry = Entry("resources", body, lambda d: d.kind == kind and d.model == model)
        yield entry
        if model != GPU:
            body = {**body, "exclude": {"pci": GPU}}
            yield replace(entry, body=body, excludes=lambda d: d.model == GPU)
        return
    by_kind = Entry("resources", {"match": _BY_KIND[kind]}, lambda d: d.kind == kind)
    yield by_kind
    path, wants, together = _path_to(target, random)
    yield Entry("resources", {"match": {"path": path}}, wants, together)
    if labels := [each.label for each in devices if each.label]:
        label = random.choice(labels)
        exclude = {"subsystem": "block", "properties": {"ID_PART_ENTRY_NAME": label}}
        body = {**by_kind.body, "exclude": exclude}
        yield replace(by_kind, body=body, excludes=lambda d: d.label == label)
    if kind == "tty" and (disks := [each.node for each in devices if each.kind == "disk"]):
        body = {**by_kind.body, "extraNodes": [extra := random.choice(disks)]}
        yield replace(by_kind, body=body, extra=extra, is_extra_common=True)
    if kind == "disk":
        yield Entry(
            "resources", {"match": {"subsystem": "block"}}, lambda d: d.subsystem == "block"
        )
    if model:
        body = {"unit": "hardware", "match": {"usb": model}}
        yield Entry("resources", body, lambda d: d.model == model and d.node, "thing")
        body = {"unit": "usb-set", "match": {"usb": model}}
        yield Entry("resources", body, lambda d: d.model == model and d.kind == "usb")


def _borrowed(target, devices, random):
    kind, model = target.kind, target.model
    if kind == "function":
        body = {"pciVendorSelector": model}
        yield Entry("permittedHostDevices", body, lambda d: d.kind == kind and d.model == model)
        return
    path, wants, together = _path_to(target, random)
    yield Entry("devices", {"groups": [{"paths": [{"path": path}]}]}, wants, together)
    if len(path) < len("/dev/") + 64:  # as long as a resource's name can be
        pattern = path.removeprefix("/dev/").replace("?", ".").replace("*", "[^/]*")
        yield Entry("smarterDevices", {"devicematch": f"^{pattern}$"}, wants, together)
    extra = random.choice([each.node for each in devices if each.kind and each.node])
    if together == "each" and not any(wants(each) for each in devices if each.node == extra):
        second = {"path": extra, "limit": 20, "optional": random.random() < 0.5}
        yield Entry(
            "devices", {"groups": [{"paths": [{"path": path}, second]}]}, wants, extra=extra
        )
    if target.label:
        matcher = random.choice([target.label, "db", "log|db"])
        for section, together in (("partitions", "each"), ("batchPartitions", "all")):
            body = {"matcher": f"^(?:{matcher}).*"}
            yield Entry(section, body, lambda d: re.match(matcher, d.label), together)
    if model:
        ids = dict(zip(("vendor", "product"), model.split(":"), strict=True))

        def is_the_model(device):
            return device.kind == "usb" and device.model == model

        yield Entry("devices", {"groups": [{"usb": [ids]}]}, is_the_model, "all")
        yield Entry("permittedHostDevices", {"selectors": [ids]}, is_the_model)
