"""The fake API server's PersistentVolumes, and what its binder does with them."""

import copy
import re
import uuid

from tests.rigs.api_objects import NODE, Refusal, stored_quantity
from tests.rigs.waiting import wait_until

KIND = "persistentvolumes"
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?", re.ASCII)


def local_volume(name, path, node=NODE):
    """As an operator writes one."""
    here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}}
    spec = {"capacity": {"storage": "1Mi"}, "local": {"path": str(path)}, "nodeAffinity": affinity}
    return {"metadata": {"name": name}, "spec": spec}


class Volumes:
    def __init__(self, api):
        self.objects = {}  # by name
        self._api = api
        self.history = []  # The first is resourceVersion 2.

    def wait_for(self, count):
        """Returns them by the label of their partition."""
        wait_until(lambda: len(self.objects) == count, lambda: f"{count} of {[*self.objects]}")
        found = list(self.objects.values())
        return {each["metadata"].get("labels", {}).get("devherd/label"): each for each in found}

    def create(self, body):
        made = copy.deepcopy(body)
        metadata, capacity = made["metadata"], made["spec"]["capacity"]
        assert all(map(_LABEL_VALUE.fullmatch, metadata.get("labels", {}).values())), metadata
        with self._api.changed:
            if metadata["name"] in self.objects:
                raise Refusal(409, f'{KIND} "{metadata["name"]}" already exists')
            metadata["uid"] = str(uuid.uuid4())
            capacity["storage"] = stored_quantity(capacity["storage"])
            return self._record("ADDED", made | {"status": {"phase": "Available"}})

    def bind(self, volume, claim):
        reference = {"namespace": "default", "name": claim, "uid": str(uuid.uuid4())}
        self._change(volume, "Bound", claimRef=reference)

    def release(self, volume):
        self._change(volume, "Released")

    def unclaim(self, volume):
        """As an operator does, to let another claim have the data."""
        self._change(volume, "Available", claimRef=None)

    def annotate(self, volume, key, value):
        with self._api.changed:
            found = copy.deepcopy(self.objects[volume["metadata"]["name"]])
            found["metadata"]["annotations"][key] = value
            self._record("MODIFIED", found)

    def delete(self, volume):
        self._record("DELETED", copy.deepcopy(self.objects[volume["metadata"]["name"]]))

    def answer(self, call, body):
        if call.verb == "create":
            return self.create(body)
        with self._api.changed:
            if call.verb == "list":
                return self._page(int(call.query.get("continue") or 0), int(call.query["limit"]))
            assert call.verb == "delete", call
            if (found := self.objects.get(call.name)) is None:
                raise Refusal(404, f'{KIND} "{call.name}" not found')
            if not body.get("preconditions", {}).items() <= found["metadata"].items():
                raise Refusal(409, "Precondition failed")
            self.delete(found)
            return found

    def watch(self, call):
        changed, has_ended = self._api.changed, self._api.watch_ends()
        seen = int(call.query["resourceVersion"]) - 1
        while not has_ended():
            with changed:
                while len(self.history) == seen and not has_ended():
                    changed.wait()
                news, seen = self.history[seen:], len(self.history)
            yield from news

    def _page(self, start, limit):
        metadata = {"resourceVersion": str(len(self.history) + 1)}
        if start + limit < len(self.objects):
            metadata["continue"] = str(start + limit)
        names = sorted(self.objects)[start : start + limit]
        return {"metadata": metadata, "items": [self.objects[name] for name in names]}

    def _change(self, volume, phase, **spec):
        with self._api.changed:
            found = copy.deepcopy(self.objects[volume["metadata"]["name"]])
            found["spec"] = {key: each for key, each in (found["spec"] | spec).items() if each}
            self._record("MODIFIED", found | {"status": {"phase": phase}})

    def _record(self, change, found):
        with self._api.changed:
            found["metadata"]["resourceVersion"] = str(len(self.history) + 2)
            self.objects[found["metadata"]["name"]] = found
            if change == "DELETED":
                del self.objects[found["metadata"]["name"]]
            self.history.append({"type": change, "object": found})
            self._api.changed.notify_all()
        return found
