"""The scheduler's part in DRA: reading a driver's pool, and allocating its devices to claims."""

import uuid

from protos.dra_pb2 import Claim
from tests.rigs.api_objects import NODE
from tests.rigs.service import DOMAIN

DRIVER = f"devherd.{DOMAIN}"


def pool(api, driver=DRIVER):
    """Attributes and capacities by device name, or None unless the pool is complete and tidy."""
    with api.changed:
        specs = [each["spec"] for each in api.slices.values() if each["spec"]["driver"] == driver]
    if {(s["pool"]["generation"], s["pool"]["resourceSliceCount"]) for s in specs} != {
        (specs[0]["pool"]["generation"] if specs else None, len(specs))
    }:
        return None
    devices = [device for spec in specs for device in spec.get("devices", ())]
    assert len({each["name"] for each in devices}) == len(devices), "a repeated name voids a pool"
    return {
        device["name"]: {
            name: next(iter(value.values()))
            for name, value in (device["attributes"] | device["capacity"]).items()
        }
        for device in devices
    }


def result(device, request="main", **fields):
    return {"request": request, "driver": DRIVER, "pool": NODE, "device": device, **fields}


def allocate(api, name, *results, uid=None, pod_claim=None):
    """A claim as the kubelet names it. A result may be just a device's name."""
    claim = Claim(namespace="default", name=name, uid=uid or str(uuid.uuid4()))
    results = [result(each) if isinstance(each, str) else each for each in results]
    api.claims[claim.namespace, name] = {
        "kind": "ResourceClaim",
        "metadata": {"namespace": claim.namespace, "name": name, "uid": claim.uid},
        "spec": {"devices": {}},
        "status": {"allocation": {"devices": {"results": results}}} if results else {},
    }
    if pod_claim:  # As for one that was made from a template.
        annotations = {"resource.kubernetes.io/pod-claim-name": pod_claim}
        api.claims[claim.namespace, name]["metadata"]["annotations"] = annotations
    return claim


def cdi_ids(answer, request=None):
    """Those for a container that names this request, or the whole claim."""
    return [
        each
        for device in answer.devices
        if not request or not device.request_names or request in device.request_names
        for each in device.cdi_device_ids
    ]
