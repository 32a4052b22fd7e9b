"""devherd without its processes, sockets and clock: from sysfs and a config to the bus and back.

It wires the real parts together as `discovery.main` and the two plugins do.
"""

import base64
import itertools
import json
from dataclasses import replace

from chassis import checkpoint, claims
from chassis.settings import Settings
from discovery import store
from discovery.catalog.catalog import Catalog
from discovery.catalog.entries import Memory
from discovery.config.loading import load_config
from discovery.config.source import ConfigText
from discovery.inventory import Uevent
from discovery.publishing import resource_message
from discovery.rules.ruleset import RuleSet
from discovery.sources.claims import with_claims
from discovery.sources.history import read_history
from discovery.sources.kubelet import KubeletReader
from discovery.sources.records import RecordOwners
from discovery.sources.udev import UdevReader, open_context
from discovery.survey import Survey
from plugins.device.offer import Offer
from plugins.device.starts import check_start
from plugins.dra.devices import devices_of
from plugins.dra.edits import edits_of
from plugins.hand_over import Refusal

_CLOCK_OFFSET = 1e9


class Harness:
    def __init__(self):
        self.resources = {}  # the bus's messages, by name
        self._settings = Settings.resolve(
            {
                "plugin_directory": "/run/kubelet/device-plugins",
                "kubelet_root": "/run/kubelet",
                "runtime_dir": "/run/devherd",
                "state_dir": "/run/state",
            }
        )
        self._settings.plugin_directory.mkdir(parents=True)
        self._settings.state_dir.mkdir()
        self._now = 1000.0
        self._sequence = itertools.count(1)
        self._state = b""
        self._allocations = {}  # by pod: the checkpoint's entries
        self._claims = {}  # by pod
        self._guarded = {}  # by resource, as its plugin last registered

    def start(self, text):
        """As a new process, which has only the stored state."""
        self._now += 1
        memory = store.decode(self._state, _CLOCK_OFFSET, self._now) if self._state else Memory()
        rules = self._rules(text, memory)
        self._open(rules, memory)
        self._adopt(rules, memory, {})

    def reload(self, text):
        rules = self._rules(text, self._catalog.memory)
        self._survey.adopt(rules)
        self._adopt(rules, self._catalog.memory, self._catalog.listings)

    def hear(self, events):
        for action, device in events:
            event = Uevent(action, device.syspath, device.subsystem, next(self._sequence), True)
            self._survey.inventory.on_event(replace(event, has_node=bool(device.node)), self._now)
        self._survey.doubt_paths()
        self._survey.poll_is_due = True
        self._read_devices()
        self._publish()

    def wait(self, seconds):
        """Then it reads the holders."""
        self._now += seconds
        self._read_devices()
        self._read_holders()
        self._publish()

    def answer_for(self, resource, device_id):
        """The host paths that a pod would get for a Healthy ID."""
        answer = Offer(self.resources[resource]).allocate([device_id])
        return [each.host_path for each in answer.devices]

    def admit(self, pod, resource, device_id):
        if self.resources[resource].through_dra:
            device = self._claimed(self.find(resource, device_id))
            self._claims[pod] = self._claim(pod, device)
        else:
            answer = Offer(self.resources[resource]).allocate([device_id])
            self._allocations[pod] = resource, device_id, answer
        self._write_holders()

    def delete(self, pod):
        self._claims.pop(pod, None)
        self._allocations.pop(pod, None)
        self._write_holders()

    def start_container(self, pod):
        """The host paths that the runtime is given, and the refusal if there is one."""
        if pod in self._claims:
            edits = self._edits(self._claims[pod])
            for refusal in edits.lacking.values():
                return [], refusal
            (entry,) = edits.spec["devices"]
            nodes = entry["containerEdits"].get("deviceNodes", [])
            return [each.get("hostPath", each["path"]) for each in nodes], ""
        resource, device_id, answer = self._allocations[pod]
        if self._guarded[resource]:
            if resource not in self.resources or self.resources[resource].through_dra:
                return [], "its plugin is gone"
            try:
                self._check_start(Offer(self.resources[resource]), frozenset([device_id]))
            except Refusal as refusal:
                return [], str(refusal)
        return [each.host_path for each in answer.devices], ""

    def find(self, resource, device_id):
        """As the DRA driver's feed."""
        offered = devices_of(self.resources[resource]) if resource in self.resources else ()
        return next((each for each in offered if each.id == device_id), None)

    def _claimed(self, found):
        identities = tuple(found.unit.identities)
        return claims.ClaimedDevice("one", found.name, found.resource.name, found.id, identities)

    def _claim(self, pod, device):
        return claims.PreparedClaim("example.com", f"of-{pod}", pod, pod, (device,), (pod,))

    def _edits(self, claim):
        return edits_of([claim], self, self._settings)[claim.uid]

    def _check_start(self, offer, ids):
        check_start(offer, ids, self._settings)

    def _rules(self, text, memory):
        self._config = load_config(ConfigText("config.yaml", text)).config
        return RuleSet(self._config, read_history(self._settings.plugin_directory, memory.rosters))

    def _open(self, rules, memory):
        settings = self._settings
        reader = UdevReader(open_context(), RecordOwners(memory.udev_records))
        self._survey = Survey(rules, reader, settings.kubelet_root)
        self._ask_kubelet = KubeletReader(
            settings.plugin_directory, settings.pod_resources_socket, self._survey.footprint_of
        ).ask

    def _adopt(self, rules, memory, listings):
        self._survey.start_scan(counts_drift=False)
        self._read_devices()
        self._read_holders()
        self._catalog = Catalog(rules.rules, memory, forget_after=self._config.forget_after)
        self._catalog.listings = listings
        if not listings:
            self.resources = {}
        self._publish()

    def _read_devices(self):
        survey = self._survey
        if survey.paths_outdated:
            survey.refresh_paths()
        if survey.poll_is_due:
            survey.poll()
        survey.inventory.work(self._now, lambda: True)

    def _read_holders(self):
        view = with_claims(_result_of(self._ask_kubelet()), self._settings.state_dir)
        self._holders = replace(view.holders, asked_at=self._now, on_offer=view.healthy or {})

    def _publish(self):
        self._now += 0.01
        findings, catalog = self._survey.findings(), self._catalog
        touched, findings.changed = findings.changed, set()
        for name in catalog.update(findings.candidates, self._holders, self._now, (), touched):
            self.resources.pop(name, None)
            if name in catalog.listings:
                self.resources[name] = message = resource_message(name, catalog.listings[name])
                if not message.through_dra:
                    self._guarded[name] = message.guard_starts
        self._state = store.encode(catalog.memory, _CLOCK_OFFSET)
        self._write_holders()

    def _write_holders(self):
        entries = [
            {
                "PodUID": pod,
                "ResourceName": resource,
                "DeviceIDs": {"-1": [device_id]},
                "AllocResp": base64.b64encode(answer.SerializeToString()).decode(),
            }
            for pod, (resource, device_id, answer) in self._allocations.items()
        ]
        healthy = {
            name: [each for unit in resource.units if not unit.problem for each in unit.ids]
            for name, resource in self.resources.items()
            if not resource.through_dra
        }
        data = {"Data": {"PodDeviceEntries": entries, "RegisteredDevices": healthy}}
        (self._settings.plugin_directory / checkpoint.FILE_NAME).write_text(json.dumps(data))
        prepared = claims.encode_claims({each.key: each for each in self._claims.values()})
        (self._settings.state_dir / claims.FILE_NAME).write_bytes(prepared)


def _result_of(coroutine):
    """With no socket to ask, it never waits. An event loop would cost a tenth of the run."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("it waits for something")
