"""The fake API server's pods, Events, DeviceClasses and Node status."""

import copy
import time
import uuid

from tests.rigs import api_volumes
from tests.rigs.api_objects import NODE, Refusal
from tests.rigs.waiting import wait_until

_CONTROLLER = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "set", "controller": True}


def timestamp(at):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))


class CoreObjects:
    def __init__(self, api):
        self.calls = []
        self.before_call = lambda call: None
        self.forbidden = set()  # rights, such as "delete pods"
        self.pods = {}  # by name, all in the default namespace
        self.events = {}  # by name, oldest first
        self.classes = {}
        self.volumes = api_volumes.Volumes(api)
        self.removed = {}  # how each pod went, "delete" or "evict", by name
        self.under_budget = set()  # pods that a disruption budget keeps
        self._api = api
        self._history = []
        self._watches = {}  # whether the latest has ended, by kind

    def serves(self, call):
        is_for_driver = (call.kind, call.verb) == ("nodes", "get")
        kinds = "pods", "events", "nodes", "deviceclasses", api_volumes.KIND
        return call.kind in kinds and not is_for_driver

    def add_pod(
        self, name, uid=None, *, controller=True, started_at=None, age=60, spec=(), **status
    ):
        """Running since `started_at`, unless `status` says otherwise."""
        state = {"running": {"startedAt": timestamp(started_at or time.time() - 5)}}
        metadata = {
            "namespace": "default",
            "name": name,
            "uid": uid or str(uuid.uuid4()),
            "creationTimestamp": timestamp(time.time() - age),
            **({"ownerReferences": [_CONTROLLER]} if controller else {}),
        }
        running = {"phase": "Running", "containerStatuses": [{"name": "main", "state": state}]}
        pod = {"metadata": metadata, "spec": {"nodeName": NODE, **dict(spec)}}
        self._record("pods", "MODIFIED", pod | {"status": running | status})
        return metadata["uid"]

    def remove_pod(self, name):
        if name in self.pods:
            self._record("pods", "DELETED", self.pods[name])

    def set_node_status(self, **status):
        self._api.node["status"].update(status)
        self._record("nodes", "MODIFIED", self._api.node)

    def set_node_labels(self, labels):
        self._api.node["metadata"]["labels"] |= labels
        self._record("nodes", "MODIFIED", self._api.node)

    def told(self, subject):
        """The Events of the pod or Node of this name, each as "Reason: message"."""
        events = (e for e in list(self.events.values()) if e["involvedObject"]["name"] == subject)
        return [f"{each['reason']}: {each['message']}" for each in events]

    def wait_for_event(self, subject, start):
        def found():
            return next((each for each in self.told(subject) if each.startswith(start)), None)

        return wait_until(found, lambda: f"the Event {start!r}; there are {self.told(subject)}")

    def wait_for_watches(self):
        def watched():
            return {kind for kind, has_ended in list(self._watches.items()) if not has_ended()}

        wait_until(lambda: watched() == {"pods", "nodes"}, "both watches")

    def watch(self, call):
        self._authorize(call)
        if call.kind == api_volumes.KIND:
            return self.volumes.watch(call)
        own = {"pods": f"spec.nodeName={NODE}", "nodes": f"metadata.name={NODE}"}
        assert call.query["fieldSelector"] == own[call.kind]
        return self._changes(call.kind)

    def answer(self, call, body):
        self._authorize(call)
        if call.kind == api_volumes.KIND:
            return self.volumes.answer(call, body)
        if call.kind == "events":
            if (name := body["metadata"]["name"]) in self.events:
                raise Refusal(409, f'events "{name}" already exists')
            assert call.namespace == body["involvedObject"].get("namespace", "default")
            self.events[name] = body
            return body
        if call.kind == "nodes":
            return self._patch_node(body)
        if (
            found := {"pods": self.pods, "deviceclasses": self.classes}[call.kind].get(call.name)
        ) is None:
            raise Refusal(404, f'{call.kind} "{call.name}" not found')
        return found if call.verb == "get" else self._change_pod(call, found, body)

    def _change_pod(self, call, pod, body):
        wanted = body.get("deleteOptions", body).get("preconditions") or body["metadata"]
        if wanted["uid"] != pod["metadata"]["uid"]:
            raise Refusal(409, "the UID in the precondition does not match")
        if call.verb == "patch":
            pod["metadata"].setdefault("annotations", {}).update(body["metadata"]["annotations"])
            return self._record("pods", "MODIFIED", pod)
        if call.part == "eviction" and call.name in self.under_budget:
            raise Refusal(429, "Cannot evict pod as it would violate the pod's disruption budget.")
        self.removed[call.name] = "evict" if call.part else "delete"
        return self._record("pods", "DELETED", pod)

    def _patch_node(self, patch):
        status = copy.deepcopy(self._api.node["status"])
        for step in patch:
            _, _, key, name = (each.replace("~1", "/") for each in step["path"].split("/"))
            if step["op"] == "remove":
                del status[key][name]
            elif status[key].get(name) != step["value"]:
                raise Refusal(422, "the server rejected our request")
        self.set_node_status(**status)
        return self._api.node

    def _authorize(self, call):
        right = f"{call.verb} {'/'.join(filter(None, (call.kind, call.part)))}"
        if right in self.forbidden:
            raise Refusal(403, f"forbidden: the user cannot {right}")

    def _record(self, kind, change, found):
        with self._api.changed:
            if kind == "pods":
                self.pods[found["metadata"]["name"]] = found
                if change == "DELETED":
                    del self.pods[found["metadata"]["name"]]
            self._history.append((kind, {"type": change, "object": copy.deepcopy(found)}))
            self._api.changed.notify_all()
        return found

    def _changes(self, kind):
        changed = self._api.changed
        with changed:
            present = self.pods.values() if kind == "pods" else [self._api.node]
            news = [{"type": "ADDED", "object": copy.deepcopy(each)} for each in present]
            seen, has_ended = len(self._history), self._api.watch_ends()
            self._watches[kind] = has_ended
        while not has_ended():
            yield from news
            with changed:
                while len(self._history) == seen and not has_ended():
                    changed.wait()
                news = [change for of, change in self._history[seen:] if of == kind]
                seen = len(self._history)
