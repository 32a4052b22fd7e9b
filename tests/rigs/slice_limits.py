"""What an API server refuses in a ResourceSlice. One bad value refuses the whole slice."""

import re

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_QUALIFIED = rf"({_SUBDOMAIN}/)?[A-Za-z_][A-Za-z0-9_]{{0,31}}"
_QUANTITY = r"\d+(\.\d+)?([KMGTPE]i|[mkMGTPE])?"
_VALUE_TYPES = {"string": str, "version": str, "int": int, "bool": bool}


def _fits(text, pattern, longest):
    return isinstance(text, str) and len(text) <= longest and re.fullmatch(pattern, text)


def faults_of(body, version):
    if body.get("apiVersion") != f"resource.k8s.io/{version}":
        yield f"apiVersion {body.get('apiVersion')} at the path of {version}"
    if not _fits(body["metadata"]["name"], _SUBDOMAIN, 253):
        yield "metadata.name"
    for owner in body["metadata"].get("ownerReferences") or ():
        if not all(owner.get(key) for key in ("apiVersion", "kind", "name", "uid")):
            yield "metadata.ownerReferences"
    spec, pool = body["spec"], body["spec"]["pool"]
    if not _fits(spec["driver"], _SUBDOMAIN, 63):
        yield "spec.driver"
    if not _fits(spec.get("nodeName"), _SUBDOMAIN, 253):
        yield "spec.nodeName"
    if not _fits(pool["name"], rf"{_SUBDOMAIN}(/{_SUBDOMAIN})*", 253):
        yield "spec.pool.name"
    if pool["generation"] < 0 or pool["resourceSliceCount"] < 1:
        yield "spec.pool"
    devices = spec.get("devices") or []
    if len(devices) > 128 or len({each["name"] for each in devices}) < len(devices):
        yield "spec.devices: too many, or a repeated name"
    for device in devices:
        yield from (f"{device['name']}: {fault}" for fault in _device_faults(device, version))


def _device_faults(device, version):
    if not _fits(device["name"], _LABEL, 63):
        yield "name"
    if (
        device.keys()
        - {"name"}
        - ({"basic"} if version == "v1beta1" else {"attributes", "capacity"})
    ):
        yield f"unknown fields among {sorted(device)}"
    fields = device.get("basic", device)
    attributes, capacity = fields.get("attributes", {}), fields.get("capacity", {})
    if len(attributes) + len(capacity) > 32:
        yield "more than 32 attributes and capacities"
    yield from (name for name in (*attributes, *capacity) if not re.fullmatch(_QUALIFIED, name))
    yield from (name for name, value in attributes.items() if not _is_attribute(value))
    yield from (name for name, each in capacity.items() if not _fits(each["value"], _QUANTITY, 64))


def _is_attribute(one_of):
    if len(one_of) != 1:
        return False
    [(kind, value)] = one_of.items()
    if type(value) is not _VALUE_TYPES.get(kind):
        return False
    if isinstance(value, str):  # A lone surrogate would come back as other text.
        return len(value.encode(errors="replace")) <= 64 and not re.search("[\ud800-\udfff]", value)
    return -(2**63) <= value < 2**63
