"""The two ways in which a pod gets a GPU: NVIDIA's plugin's, and GKE's."""

import posixpath
from collections.abc import Mapping, Set
from dataclasses import replace

from chassis.names import Api, digest
from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member, Role
from discovery.hardware.globs import escape_glob
from discovery.hardware.view import Hardware
from discovery.kinds.nvidia.config import Gpus
from discovery.kinds.nvidia.readings import Gpu, MigDevice
from discovery.rules.attributes import pcie_root_of
from discovery.rules.shares import Shares
from discovery.rules.unit import Attributes, Mount, Node, Unit

_NVIDIA = "10de"
_VARIABLE = "NVIDIA_VISIBLE_DEVICES"
_MOUNTED_LIST = "/var/run/nvidia-container-devices"
# The container toolkit's, and that of NVIDIA's plugin, whose spec is gone after a reboot.
_CDI_KINDS = ("nvidia.com/gpu", "k8s.device-plugin.nvidia.com/gpu")
_TO_MAKE_A_SPEC = (
    "restart nvidia-cdi-refresh, or run `nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml` "
    "on the node and let devherd see /etc/cdi"
)
_THROUGH_CDI = {"cdi-cri", "cdi-annotations"}
_CONTROL = "/dev/nvidiactl"
_UVM = "/dev/nvidia-uvm"
_CONTROL_NODES = (_CONTROL, _UVM, "/dev/nvidia-uvm-tools", "/dev/nvidia-modeset")
_GKE_MOUNTS = (
    Mount("/home/kubernetes/bin/nvidia", "/usr/local/nvidia", read_only=True),
    Mount("/home/kubernetes/bin/nvidia/vulkan/icd.d", "/etc/vulkan/icd.d", read_only=True),
)


class HandOver:
    def __init__(self, entry: Gpus, api: Api) -> None:
        self._entry = entry
        self._ways = set() if entry.hand_over == "gke" else set(entry.list_as)
        if api is Api.DRA and "cdi-annotations" in self._ways:  # A driver cannot annotate.
            self._ways = self._ways - {"cdi-annotations"} | {"cdi-cri"}
        self.needs_cdi_spec = bool(self._ways & _THROUGH_CDI)
        # The kubelet keeps a claim's CDI names, and we are not asked before they are used again.
        self._by_index = entry.id_strategy == "index" and api is not Api.DRA
        self._gives_nodes = entry.hand_over == "gke" or (
            entry.pass_nodes and not self._ways <= _THROUGH_CDI
        )
        self.is_gke = entry.hand_over == "gke"
        self._root = posixpath.normpath(entry.dev_root).rstrip("/")
        root = escape_glob(self._root)
        self.globs = frozenset({f"{root}/dev/nvidia*", f"{root}/dev/nvidia-caps/*"})
        self._mounts: tuple[Mount, ...] = _GKE_MOUNTS if self.is_gke else ()
        if entry.mounts is not None:
            self._mounts = tuple(
                Mount(m.path, m.container_path or m.path, m.read_only) for m in entry.mounts
            )

    def nodes_in(self, hardware: Hardware) -> dict[str, str]:
        """Where each of the driver's nodes leads, by its path in a container."""
        matches = (match for glob in self.globs for match in hardware.matches.get(glob, ()))
        return {match.path.removeprefix(self._root): match.target for match in matches}

    def unit(
        self, gpu: Gpu, part: MigDevice | None, shares: int | None, present: Mapping[str, str]
    ) -> Unit:
        uuid = (part or gpu).uuid
        name, share_mark = uuid, "::"
        if self.is_gke:
            name, share_mark = gpu.node_name + (f"/gi{part.gpu_instance}" if part else ""), "/vgpu"
        parent = [] if gpu.minor is None else [f"/dev/{gpu.node_name}"]
        minors = part.capability_minors if part else ()
        own = [*parent, *(f"/dev/nvidia-caps/nvidia-cap{minor}" for minor in minors)]
        nodes, problem = self._nodes(own, present)
        if nodes and part and not minors:
            problem = "its nodes are not listed in /proc/driver/nvidia-caps/mig-minors"
        if self.is_gke and not parent:
            problem = "it has no device node of its own; use 'handOver: nvidia'"

        def target(path: str) -> str:
            return present.get(path, self._root + path)

        # No inodes: the driver's tools make these nodes anew for the same GPU.
        members = [Member(_as_device(gpu, part, [target(path) for path in own]))]
        members += (Member(node=target(each), role=Role.COMMON) for each in (*own, *_CONTROL_NODES))
        return Unit(
            name,
            Shares(name + share_mark, range(shares)) if shares else (name,),
            problem=problem,
            numa_node=gpu.numa_node,
            nodes=nodes,
            mounts=self._mounts,
            env=self._entry.env,
            # The driver may have given the index of a lost GPU to the next.
            gpu_index=uuid if gpu.lost else f"{gpu.index}:{part.slot}" if part else str(gpu.index),
            attributes=Attributes(
                subsystem="pci" if gpu.address else "",
                vendor=_NVIDIA,
                serial=uuid,
                model=part.profile if part else "",
                pci_address=gpu.address,
                numa_node=gpu.numa_node,
                pci_bus_id="" if part else gpu.address,
                pcie_root=pcie_root_of(gpu.syspath),
            ),
            members=tuple(members),
        )

    def announced(self, unit: Unit, gpu: Gpu, resource: str, specs: Set[tuple[str, str]]) -> Unit:
        """With what tells NVIDIA's runtime of it."""
        ways, name = self._ways, unit.gpu_index if self._by_index else unit.name
        if "volume-mounts" in ways:
            listed = Mount("/dev/null", f"{_MOUNTED_LIST}/{name}", read_only=False)
            env = {**unit.env, _VARIABLE: _MOUNTED_LIST}
            unit = replace(unit, env=env, mounts=(*unit.mounts, listed))
        elif "envvar" in ways:
            unit = replace(unit, env={**unit.env, _VARIABLE: name})
        if not self.needs_cdi_spec:
            return unit
        kinds = (self._entry.cdi_kind,) if self._entry.cdi_kind else _CDI_KINDS
        wanted = [f"{kind}={name}" for kind in kinds]
        nodes = {name: node for name, node in sorted(specs) if name in wanted}
        device = next((each for each in wanted if each in nodes), wanted[0])
        problem = "" if device in nodes else f"no CDI spec has {device}; {_TO_MAKE_A_SPEC}"
        # A reboot can change a GPU's minor, and the spec has the one from when it was made.
        if is_outdated := nodes.get(device, "") not in ("", gpu.node_name):
            problem = f"the CDI spec of {device} leads to {nodes[device]}; {_TO_MAKE_A_SPEC}"
        # The kubelet keeps one value for a key, and a container may have several resources.
        key = f"{self._entry.annotation_prefix}nvidia-device-plugin_{digest(resource)}"
        return replace(
            unit,
            problem=unit.problem or problem,
            cdi_refusal=problem if is_outdated else "",
            cdi_devices=(device,) if "cdi-cri" in ways else (),
            annotations={key: device} if "cdi-annotations" in ways else {},
        )

    def _nodes(self, own: list[str], present: Mapping[str, str]) -> tuple[tuple[Node, ...], str]:
        if not self._gives_nodes:
            return (), ""
        # NVIDIA's runtime loads nvidia-uvm when it is needed. With GKE's way nothing would.
        needed = [*own, *[_CONTROL] * bool(own), *[_UVM] * self.is_gke]
        missing = [self._root + path for path in needed if path not in present]
        paths = dict.fromkeys([*needed, *(path for path in _CONTROL_NODES if path in present)])
        nodes = tuple(Node(self._root + p, p, "mrw" if self.is_gke else "rw") for p in paths)
        return nodes, f"there is no {' or '.join(missing)}" if missing else ""


def _as_device(gpu: Gpu, part: MigDevice | None, nodes: list[str]) -> Device:
    """sysfs knows none of this. A MIG device is within its GPU, and both within their nodes."""
    device = None
    for node in nodes:
        device = Device("", "", posixpath.basename(node), node=node, whole=device)
    device = Device("", "gpu", gpu.uuid, wwid=gpu.uuid, whole=device)
    return Device("", "gpu", part.uuid, wwid=part.uuid, whole=device) if part else device
