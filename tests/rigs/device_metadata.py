"""Reading DRA's metadata files as a program in a container does."""

import json
from pathlib import Path

from tests.rigs import cdi
from tests.rigs.claims import DRIVER, cdi_ids

INSIDE = "/var/run/kubernetes.io/dra-device-attributes"
BETA, ALPHA = (f"metadata.resource.k8s.io/{version}" for version in ("v1beta1", "v1alpha1"))


def path_of(request, *, claim=None, pod_claim=None):
    folder = f"resourceclaims/{claim}" if claim else f"resourceclaimtemplates/{pod_claim}"
    return f"{INSIDE}/{folder}/{request}/{DRIVER}-metadata.json"


def mounted(cdi_dir, answer, request=None):
    """The host's files by their paths in a container that starts now."""
    entries = cdi.entries(cdi_dir)
    edits = (entries.get(each, {}) for each in cdi_ids(answer, request))
    mounts = [mount for each in edits for mount in each.get("mounts", ())]
    assert all("ro" in mount["options"] for mount in mounts)
    return {mount["containerPath"]: Path(mount["hostPath"]) for mount in mounts}


def by_version(text):
    """The objects of the stream, in its order."""
    objects, decoder = {}, json.JSONDecoder()
    while text := text.lstrip():
        found, end = decoder.raw_decode(text)
        objects[found["apiVersion"]], text = found, text[end:]
    return objects


def as_kubevirt_reads(text, request):
    """The attributes of the request's only device."""
    requests = by_version(text)[ALPHA]["requests"]
    [[device]] = [each["devices"] for each in requests if each["name"] == request]
    typed = device.get("attributes", {})
    return {name: value for name, one in typed.items() for value in one.values()}
