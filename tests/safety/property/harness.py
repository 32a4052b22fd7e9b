"""devherd without its processes, sockets and clock: from sysfs and a config to the bus and back.

It wires the real parts together as `discovery.main` and the two plugins do.
"""

import base64
import itertools
import json
from dataclasses import replace

from chassis.kubelet import checkpoint
from chassis.settings import Settings
from chassis.state import claims
from discovery.catalog.memory import Memory
from discovery.config.loading import load_config
from discovery.config.source import ConfigText
from discovery.hardware.inventory import Uevent
from discovery.hardware.records import RecordOwners
from discovery.hardware.scanner import Scanner
from discovery.hardware.udev import UdevReader, open_context
from discovery.holders.claims import with_claims
from discovery.holders.history import read_history
from discovery.holders.kubelet import KubeletReader
from discovery.output.bus import resource_message
from discovery.pipeline import Pipeline
from discovery.rules.ruleset import RuleSet
from plugins.device.offer import Offer
from plugins.device.specs import Specs
from plugins.device.starts import check_start
from plugins.dra.devices import devices_of
from plugins.dra.edits import edits_of
from plugins.hand_over import Refusal
from tests.discovery.catalog.bench import after_restart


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
        self._memory, self._records = Memory(), RecordOwners({})
        self._allocations = {}  # by pod: the checkpoint's entries
        self._claims = {}  # by pod
        self._guarded = {}  # by resource, as its plugin last registered

    def start(self, text):
        """As a new process, which has only the stored state."""
        self._now += 1
        settings, self.resources = self._settings, {}
        reader = UdevReader(open_context(), self._records)
        self._scanner = Scanner(reader, settings.kubelet_root)
        self._ask_kubelet = KubeletReader(
            settings.plugin_directory, settings.pod_resources_socket, self._scanner.footprint_of
        ).ask
        self._adopt(text, after_restart(self._memory, self._now))

    def reload(self, text):
        self._adopt(text, self._memory)

    def hear(self, events):
        for action, device in events:
            event = Uevent(action, device.syspath, device.subsystem, next(self._sequence), True)
            self._scanner.inventory.on_event(replace(event, has_node=bool(device.node)), self._now)
        self._scanner.doubt_paths()
        self._scanner.poll_soon()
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
        if self.resources[resource].api == "dra":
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
            if resource not in self.resources or self.resources[resource].api == "dra":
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
        check_start(offer, ids, Specs(self._settings, offer.resource.name), self._settings)

    def _adopt(self, text, memory):
        config = load_config(ConfigText("config.yaml", text)).config
        history = read_history(self._settings.plugin_directory, memory.resources.keys())
        self._pipeline = Pipeline(
            RuleSet.of(config, history), memory, forget_after=config.forget_after
        )
        self._scanner.adopt(self._pipeline.rules.needs)
        self._scanner.start_scan(counts_drift=False)
        self._read_devices()
        self._read_holders()
        self._publish()

    def _read_devices(self):
        if self._scanner.paths_outdated:
            self._scanner.refresh_paths()
        self._scanner.poll_if_due(self._now)
        self._scanner.inventory.work(self._now, lambda: True)

    def _read_holders(self):
        view = with_claims(result_of(self._ask_kubelet()), self._settings.state_dir)
        self._holders = replace(view.holders, asked_at=self._now, on_offer=view.healthy or {})

    def _publish(self):
        self._now += 0.01
        changed, scanner = self._scanner.take_changes(), self._scanner
        decision = self._pipeline.turn(scanner.hardware, changed, self._holders, self._now)
        scanner.keep_polling(self._pipeline.rules.findings.polled)
        self._memory = decision.memory
        self.resources = {n: resource_message(n, each) for n, each in decision.listings.items()}
        self._guarded |= {n: m.guard_starts for n, m in self.resources.items() if m.api != "dra"}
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
            if resource.api != "dra"
        }
        data = {"Data": {"PodDeviceEntries": entries, "RegisteredDevices": healthy}}
        (self._settings.plugin_directory / checkpoint.FILE_NAME).write_text(json.dumps(data))
        file = replace(claims.claims_file(self._settings.state_dir), is_durable=False)
        file.write(claims.StoredClaims(list(self._claims.values())))


def result_of(coroutine):
    """With no socket to ask, it never waits. An event loop would cost a tenth of the run."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("it waits for something")
