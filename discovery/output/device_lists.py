"""The answers to `devherd devices`."""

import grp
import os
import pwd
import stat
from collections.abc import Callable
from typing import Any

import yaml

from chassis.errors import UsageError, UserError
from chassis.requests import Answer
from chassis.text import suggestion
from discovery.hardware.devices import Device
from discovery.hardware.sysfs import Ancestry
from discovery.output.node_view import DEVICE_KEYS, NodeView, describe_device
from discovery.output.rule_for_device import rule_for

_SAMPLE_DOMAIN = "example.com"


def answer_devices(view: NodeView, name: str | None, subsystem: str | None) -> Answer:
    if not name:
        return {"devices": _listed(view, subsystem)}
    if (device := view.find_device(name)) is None:
        meant = suggestion(name.rpartition("/")[2], [each.name for each in view.devices])
        advice = f"did you mean '{meant}'?" if meant else "`devherd devices` lists them"
        raise UsageError(f"there is no device '{name}'; {advice}")
    described = _described(device, view)
    described["properties"] = dict(sorted(device.properties.items()))
    described["attributes"] = Ancestry(device.syspath).plain_attributes()
    rule, caveats = rule_for(device, view.devices)
    config = {"domain": view.domain or _SAMPLE_DOMAIN, "resources": [rule]}
    as_yaml = "".join(f"# {caveat}\n" for caveat in caveats)
    as_yaml += yaml.safe_dump(config, sort_keys=False, width=1000).rstrip()
    return {"device": described, "keys": DEVICE_KEYS, "config": config, "yaml": as_yaml}


def _listed(view: NodeView, subsystem: str | None) -> list[dict[str, Any]]:
    if subsystem and not any(device.subsystem == subsystem for device in view.devices):
        known = ", ".join(sorted({device.subsystem for device in view.devices}))
        raise UserError(f"no device is of subsystem '{subsystem}'; there are {known}")
    return [_described(each, view) for each in view.devices if subsystem in (None, each.subsystem)]


def _described(device: Device, view: NodeView) -> dict[str, Any]:
    resources = sorted({resource for resource, _ in view.units_with(device)})
    return {**describe_device(device), **_access_to(device.node), "resources": resources}


def _access_to(node: str) -> dict[str, Any]:
    """In a container the names are the image's, not the host's. The numbers hold in both."""
    try:
        status = os.stat(node)
    except OSError:
        return dict.fromkeys(("owner", "uid", "group", "gid", "mode"))
    return {
        "owner": _name_of(status.st_uid, pwd.getpwuid),
        "uid": status.st_uid,
        "group": _name_of(status.st_gid, grp.getgrgid),
        "gid": status.st_gid,
        "mode": f"{stat.S_IMODE(status.st_mode):04o}",
    }


def _name_of(number: int, look_up: Callable[[int], tuple[Any, ...]]) -> str | None:
    try:
        return str(look_up(number)[0])
    except KeyError:
        return None
