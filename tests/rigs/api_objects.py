"""What the fake API server stores for DRA: a node, claims, and slices with their history."""

import copy
import re
import threading
import uuid

from tests.rigs.slice_limits import faults_of

NODE = "node-1"


class Refusal(Exception):
    """An HTTP status code and a message."""


def stored_quantity(text):
    """As the real one does, so a client that compares text never settles."""
    if not re.fullmatch(r"[1-9]\d*", text):
        return text
    number, suffixes = int(text), ["", *"kMGTPE"]
    while number % 1000 == 0:
        number //= 1000
        suffixes.pop(0)
    return f"{number}{suffixes[0]}"


def in_version(stored, version):
    shown = copy.deepcopy(stored) | {"apiVersion": f"resource.k8s.io/{version}"}
    if version == "v1beta1" and "devices" in shown["spec"]:
        devices = shown["spec"]["devices"]
        devices[:] = [{"name": each.pop("name"), "basic": each} for each in devices]
    return shown


def is_selected(stored, field_selector):
    terms = (term.split("=") for term in field_selector.split(",") if term)
    return all(stored["spec"].get(key.removeprefix("spec.")) == value for key, value in terms)


class Objects:
    def __init__(self):
        self.changed = threading.Condition()
        self.node = {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {
                "name": NODE,
                "uid": str(uuid.uuid4()),
                "labels": {"kubernetes.io/hostname": NODE},
            },
            "status": {
                "nodeInfo": {
                    "containerRuntimeVersion": "containerd://2.1.0",
                    "kubeletVersion": "v1.34.3",
                }
            },
        }
        self.claims = {}  # by namespace and name
        self.slices = {}  # by name, as v1
        self.events = []  # The first is resourceVersion 2.
        self.invalid = []  # why writes were refused as invalid

    @property
    def version(self):
        return len(self.events) + 1

    def create(self, body, version):
        metadata = body["metadata"]
        if not metadata.get("name"):
            metadata["name"] = metadata["generateName"][:58] + uuid.uuid4().hex[:5]
        stored = self._admit(body, version)
        with self.changed:
            if metadata["name"] in self.slices:
                raise Refusal(409, f'resourceslices "{metadata["name"]}" already exists')
            stored["metadata"]["uid"] = str(uuid.uuid4())
            return self._record("ADDED", stored)

    def update(self, body, version):
        stored = self._admit(body, version)
        with self.changed:
            old = self.get(stored["metadata"]["name"])
            current = old["metadata"]["resourceVersion"]
            if stored["metadata"].get("resourceVersion", current) != current:
                raise Refusal(409, "the object has been modified")
            if _identity(old) != _identity(stored):
                raise Refusal(422, "driver, nodeName and pool.name are immutable")
            stored["metadata"]["uid"] = old["metadata"]["uid"]
            return self._record("MODIFIED", stored)

    def get(self, name):
        if name not in self.slices:
            raise Refusal(404, f'resourceslices "{name}" not found')
        return self.slices[name]

    def delete(self, name):
        with self.changed:
            return self._record("DELETED", copy.deepcopy(self.get(name)))

    def wipe(self):
        """As the kubelet does at its start."""
        with self.changed:
            for name in list(self.slices):
                self.delete(name)

    def _admit(self, body, version):
        if faults := list(faults_of(body, version)):
            self.invalid += faults
            raise Refusal(422, f"ResourceSlice is invalid: {faults}")
        stored = copy.deepcopy(body)
        devices = stored["spec"].pop("devices", None) or []
        for device in devices:
            device.update(device.pop("basic", {}))
            for capacity in device.get("capacity", {}).values():
                capacity["value"] = stored_quantity(capacity["value"])
        if devices:  # The real one leaves an empty list out.
            stored["spec"]["devices"] = devices
        return stored

    def _record(self, kind, stored):
        stored["metadata"]["resourceVersion"] = str(self.version + 1)
        self.events.append((kind, stored))
        self.slices[stored["metadata"]["name"]] = stored
        if kind == "DELETED":
            del self.slices[stored["metadata"]["name"]]
        self.changed.notify_all()
        return stored


def _identity(stored):
    return stored["spec"]["driver"], stored["spec"]["nodeName"], stored["spec"]["pool"]["name"]
