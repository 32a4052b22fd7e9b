"""One node's random life: the operator, the hardware and the kubelet, with the oracle watching."""

import itertools
from collections import Counter
from dataclasses import replace
from random import Random

from tests.safety.property import configs
from tests.safety.property.hardware import Machine
from tests.safety.property.oracle import Oracle, Pod, Violation, is_free
from tests.safety.property.sysfs import Sysfs

STEPS = 14
_SIGNATURES = ("ceph_bluestore", "crypto_LUKS", "linux_raid_member")


class History:
    def __init__(self, seed, new_harness):
        self.log = []
        self.counts = Counter()
        self._seed = seed
        self._random = random = Random(seed)
        self._machine, self._sysfs = Machine(), Sysfs()
        self._machine.fill(random)
        self._catalogue = self._machine.devices  # What the operator writes entries for.
        self._oracle, self._devherd = Oracle(self._machine), new_harness()
        self._pod_names = (f"pod{number}" for number in itertools.count())
        for name in configs.NAMES[: random.randint(2, 3)]:
            self._oracle.entries.append(self._new_entry(name))

    def play(self, steps=range(STEPS)):
        """Each step has a seed of its own, so leaving some out shortens a failing history."""
        actions = [
            *[self._admit] * 5,
            *[self._reload] * 3,
            *[self._change_hardware] * 3,
            self._use_on_host,
            self._delete,
            self._restart,
            self._reboot,
        ]
        try:
            self._start()
            self._settle()
            self._oracle.check_all_is_offered(self._offers())
            for step in steps:
                self._random = random = Random(f"{self._seed} {step}")
                random.choice(actions)()
                self._check(is_settled=False)
                if random.random() < 0.6:
                    self._settle()
                self._start_containers()
            self._clear()
        except Violation as violation:
            violation.add_note("\n".join([f"seed {self._seed}:", *self.log]))
            raise

    def _note(self, action, detail=""):
        self.counts[action] += 1
        self.log.append(f"{action} {detail}")

    def _show(self):
        events = self._sysfs.show(self._machine)
        self._oracle.look()
        if any(action == "add" for action, _ in events):
            nodes = (d for d in self._machine.devices if d.node and d.cells)
            self.log.append("  " + " ".join(f"{d.node[5:]}={d.label or d.thing}" for d in nodes))
        return events

    def _offers(self):
        return [
            self._oracle.offer(
                name,
                each,
                resource.api,
                self._devherd.answer_for(name, each),
            )
            for name, resource in sorted(self._devherd.resources.items())
            for unit in resource.units
            if not unit.problem
            for each in unit.ids
        ]

    def _check(self, *, is_settled):
        self._oracle.check_offers(self._offers(), is_settled=is_settled)

    def _settle(self):
        self._note("wait")
        for _ in range(2):
            self._devherd.wait(0.6)
        self._check(is_settled=True)

    def _start(self):
        self._note("start", text := configs.text_of(self._oracle.entries))
        self._show()
        self._devherd.start(text)

    def _start_containers(self, pods=None, *, is_informed=True):
        for pod in pods or self._oracle.pods:
            paths, refusal = self._devherd.start_container(pod.name)
            self.counts["refused start" if refusal else "container start"] += 1
            self._oracle.check_start(pod, paths, refusal, is_informed=is_informed)

    def _admit(self):
        """Sometimes two pods, before devherd can know of either."""
        offers, pods = self._offers(), self._oracle.pods
        for _ in range(self._random.choice((1, 1, 2))):
            if free := [each for each in offers if is_free(each, pods)]:
                offer = self._random.choice(free)
                pods.append(pod := Pod(next(self._pod_names), offer))
                self._note("admit", pod)
                self._devherd.admit(pod.name, offer.resource, offer.id)
                self._oracle.look()
                self._start_containers([pod])

    def _delete(self, pod=None):
        if pods := self._oracle.pods:
            pods.remove(pod := pod or self._random.choice(pods))
            self._note("delete", pod.name)
            self._devherd.delete(pod.name)

    def _new_entry(self, name):
        others = [each for each in self._oracle.entries if each.name != name]
        return configs.new_entry(name, self._catalogue, self._random, others)

    def _edit_config(self):
        random, entries = self._random, self._oracle.entries
        index = random.randrange(len(entries))
        unused = [name for name in (*configs.NAMES, "d") if all(e.name != name for e in entries)]
        edit = random.choice(("rewrite", "rewrite", "terms", "rename", "add", "remove"))
        if edit == "terms":
            entries[index] = configs.with_new_terms(entries[index], random)
        elif edit == "rename" and unused:
            entries[index] = replace(entries[index], name=unused[0])
        elif edit == "add" and unused:
            entries.insert(index, self._new_entry(unused[0]))
        elif edit == "remove" and len(entries) > 1:
            del entries[index]
        else:
            entries[index] = self._new_entry(entries[index].name)

    def _reload(self):
        self._edit_config()
        self._note("reload", text := configs.text_of(self._oracle.entries))
        self._oracle.look()
        self._devherd.reload(text)

    def _restart(self):
        """Anything can change while devherd is down."""
        self._note("stop")
        if self._random.random() < 0.5:
            self._edit_config()
        if self._random.random() < 0.5:
            self._handle_a_thing()
        self._start()

    def _reboot(self):
        self._note("reboot")
        present = [each for each in self._machine.things if each.devices]
        self._machine.boot(self._random.sample(present, len(present)))
        self._oracle.note_reboot()
        self._start()

    def _change_hardware(self):
        self._handle_a_thing()
        events = self._show()
        self._start_containers(is_informed=False)
        self._devherd.hear(events)

    def _handle_a_thing(self):
        random, machine = self._random, self._machine
        thing = random.choice(machine.things)
        action = random.choice(("unplug", "replug", "move", "exchange", "relabel"))
        is_known = thing.serial and not thing.is_twin
        # One twin that leaves as the other comes would look the same as one that moves.
        is_last_twin = thing.is_twin and not all(e.devices for e in machine.things if e.is_twin)
        if not thing.devices:
            action = "plug"
            machine.plug(thing)
        elif action == "unplug" and not is_last_twin:
            machine.unplug(thing)
        elif action == "move" and is_known:
            machine.move(thing, random)
        elif action == "exchange" and is_known:
            machine.exchange(thing)
        elif action == "relabel" and thing.labels and not (thing.has_volumes or machine.mounts):
            machine.relabel(thing, random)
        else:
            action = "replug"
            machine.unplug(thing)
            machine.plug(thing)
        self._note(action, thing.name)

    def _use_on_host(self):
        random, machine = self._random, self._machine
        if not (disks := [each for each in machine.devices if each.subsystem == "block"]):
            return
        disk = random.choice(disks)
        # A signature on a pod's disk would be the pod's own.
        is_held = any(
            disk.cells & each.device.cells
            for pod in self._oracle.pods
            for each in (*pod.holds, *pod.given.reaches)
        )
        if machine.mounts and random.random() < 0.3:
            self._note("unmount", machine.mounts.popitem()[0])
        elif is_held or disk.cells & machine.host_cells or random.random() < 0.5:
            self._note("mount", disk.node)
            machine.mounts[disk.node] = disk.cells
        else:
            self._settle()
            self._note("sign", disk.node)
            machine.signatures[disk.cells] = random.choice(_SIGNATURES)
        self._devherd.hear(self._show())

    def _clear(self):
        for pod in list(self._oracle.pods):
            self._delete(pod)
        self._note("the host lets go")
        self._machine.mounts.clear()
        self._machine.signatures.clear()
        self._devherd.hear(self._show())
        self._settle()
        self._settle()
        self._oracle.check_all_is_offered(self._offers())
