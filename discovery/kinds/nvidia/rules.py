"""NVIDIA GPUs and their MIG devices, under the names that NVIDIA's and GKE's plugins give."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import cast

from discovery.hardware.view import Hardware, Needs
from discovery.kinds.nvidia import NVML
from discovery.kinds.nvidia.config import Gpus, NvidiaConfig
from discovery.kinds.nvidia.hand_over import HandOver
from discovery.kinds.nvidia.readings import CDI_NAMES, Gpu, GpuReading, MigDevice
from discovery.kinds.nvidia.sharing import Mps
from discovery.kinds.nvidia.values import MIG_PREFIX, WHOLE_GPU
from discovery.rules.context import Context
from discovery.rules.rule import Finding, Proposal, Rule, Undecided
from discovery.rules.unit import Notice, Unit
from protos.bus_pb2 import Resource

_SHARED = ".shared"


def rules(config: NvidiaConfig, context: Context) -> list[Rule]:
    return [_GpuUnits(config.gpus, context).rule()] if config.gpus else []


class _GpuUnits:
    def __init__(self, entry: Gpus, context: Context) -> None:
        self._entry = entry
        self._context = context
        self._policy = context.policy(entry)
        self._hand_over = HandOver(entry, self._policy.api)
        self._mps = Mps(entry, self._name_of(WHOLE_GPU)) if entry.mps else None

    def rule(self) -> Rule:
        questions = (self._mps and self._mps.pipes, self._hand_over.needs_cdi_spec and CDI_NAMES)
        needs = Needs(globs=self._hand_over.globs, cdi=True)
        return Rule(
            label="gpus",
            title=self._name_of(WHOLE_GPU),
            policy=self._policy,
            evaluate=self._evaluate,
            needs=replace(needs, questions=frozenset(filter(None, questions))),
            could_give=self._could_give,
            other_families=[f"{MIG_PREFIX}*"] if self._entry.mig == "mixed" else [],
            dialect="gpus",
            placement=Resource.PACK if self._entry.placement == "pack" else Resource.SPREAD,
        )

    def _could_give(self, resource: str) -> bool:
        plain = resource.removesuffix(_SHARED)
        is_mig = self._entry.mig == "mixed" and plain.startswith(MIG_PREFIX)
        return (plain == WHOLE_GPU or is_mig) and self._name_of(plain) == resource

    def _most_per_container(self, plain: str, devices: int) -> int:
        wanted, is_gke = self._entry.one_share_each, self._hand_over.is_gke
        if is_gke and self._mps:  # Its limits are for one GPU, and shares could be of several.
            one_each = bool(wanted) or devices > 1
        else:
            one_each = is_gke or self._entry.mps if wanted is None else wanted
        return 1 if one_each and self._entry.shares_for(plain) else 0

    def _evaluate(self, hardware: Hardware) -> Iterator[Finding]:
        reading = cast(GpuReading, hardware.reports.get(NVML, GpuReading()))
        for warning in reading.warnings:
            yield Notice("GPU health is not fully known", warning)
        if reading.gpus is None:
            yield Undecided()
            yield Notice("GPUs are not offered yet", reading.trouble)
            return
        if reading.mps_trouble is None:
            yield Undecided()
            return
        present = self._hand_over.nodes_in(hardware)
        parts = {gpu: self._parts_of(gpu) for gpu in reading.gpus}
        unlike = self._unlike([part for each in parts.values() for part in each])
        devices = sum(map(len, parts.values()))
        for gpu in reading.gpus:
            yield from self._notices_of(gpu, parts[gpu])
            for part in parts[gpu]:
                plain = WHOLE_GPU
                if part and self._entry.mig == "mixed":
                    plain = MIG_PREFIX + part.profile.replace("+", ".")
                unit = self._unit(gpu, part, plain, present, reading)
                problem = self._fault_of(gpu, part) or gpu.trouble or unlike or unit.problem
                unit = replace(
                    unit,
                    problem=problem or reading.mps_trouble,
                    most_per_container=self._most_per_container(plain, devices),
                )
                yield Proposal(self._name_of(plain), unit)

    def _unit(
        self,
        gpu: Gpu,
        part: MigDevice | None,
        plain: str,
        present: Mapping[str, str],
        reading: GpuReading,
    ) -> Unit:
        hand_over, shares = self._hand_over, self._entry.shares_for(plain)
        unit = hand_over.unit(gpu, part, shares, present)
        unit = hand_over.announced(unit, gpu, self._name_of(plain), reading.cdi_names)
        if self._mps:
            unit = self._mps.shared(unit, gpu, part)
        if not (part or shares):
            names = {
                g.uuid: g.node_name if hand_over.is_gke else g.uuid for g in reading.gpus or ()
            }
            unit = replace(unit, closeness={names[u]: n for u, n in gpu.closeness if u in names})
        return unit if self._context.numa_hints else replace(unit, numa_node=None)

    def _name_of(self, plain: str) -> str:
        return (
            plain + _SHARED
            if self._entry.rename_shared and self._entry.shares_for(plain)
            else plain
        )

    def _parts_of(self, gpu: Gpu) -> list[MigDevice | None]:
        """What is offered of it. None stands for the whole."""
        profile = self._entry.mig_profile
        if self._entry.mig == "none" or not (gpu.mig_enabled or profile):
            return [None]
        return [
            part
            for part in gpu.mig_devices
            if profile in (None, part.profile)
            # GKE's IDs cannot tell the compute instances of one GPU instance apart.
            and not (self._hand_over.is_gke and part.compute_instance)
        ]

    def _unlike(self, parts: list[MigDevice | None]) -> str:
        """Under one name, a pod could not say which size it wants."""
        kinds = sorted({part.profile if part else "whole GPUs" for part in parts})
        if self._entry.mig != "single" or len(kinds) < 2:
            return ""
        return f"'mig: single' needs all devices alike, and there are {' and '.join(kinds)}"

    def _fault_of(self, gpu: Gpu, part: MigDevice | None) -> str:
        faults = gpu.faults_of([part] if part else gpu.mig_devices, self._entry.ignored_xids)
        is_its_own = part and not gpu.faults_of([], self._entry.ignored_xids)
        name = part.uuid if part and is_its_own else gpu.node_name
        advice = f"reboot, or mend it and run `devherd clear-fault {name}`"
        return f"{', '.join(faults)}; {advice}" if faults else ""

    def _notices_of(self, gpu: Gpu, parts: list[MigDevice | None]) -> Iterator[Notice]:
        if not gpu.reports_xids and not gpu.trouble:
            yield Notice("GPU health is not fully known", f"{gpu.node_name} cannot report Xids")
        if gpu.mig_enabled and self._entry.mig == "none":
            detail = f"{gpu.node_name}; set 'mig' to offer its MIG devices"
            yield Notice("a GPU in MIG mode is offered whole", detail)
        elif gpu.mig_trouble:
            yield Notice("MIG devices are not offered", f"{gpu.node_name}: {gpu.mig_trouble}")
        elif not parts or len(parts) < len(gpu.mig_devices):
            has = ", ".join(part.profile for part in gpu.mig_devices) or "no MIG devices"
            detail = f"{gpu.node_name} has {has}; {len(parts)} offered"
            yield Notice("a GPU is not split as the config expects", detail)
