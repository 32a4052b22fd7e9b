"""The two ways in which a pod gets a GPU: NVIDIA's plugin's, and GKE's."""

import posixpath
from collections.abc import Mapping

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
_CONTROL = "/dev/nvidiactl"
_UVM = "/dev/nvidia-uvm"
_CONTROL_NODES = (_CONTROL, _UVM, "/dev/nvidia-uvm-tools", "/dev/nvidia-modeset")
_GKE_MOUNTS = (
    Mount("/home/kubernetes/bin/nvidia", "/usr/local/nvidia", read_only=True),
    Mount("/home/kubernetes/bin/nvidia/vulkan/icd.d", "/etc/vulkan/icd.d", read_only=True),
)


class HandOver:
    def __init__(self, entry: Gpus) -> None:
        self._entry = entry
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
        parent = f"/dev/{gpu.node_name}"
        minors = part.capability_minors if part else ()
        own = [parent, *(f"/dev/nvidia-caps/nvidia-cap{minor}" for minor in minors)]
        nodes, problem = self._nodes(own, present)
        if nodes and part and not minors:
            problem = "its nodes are not listed in /proc/driver/nvidia/capabilities"
        ways = () if self.is_gke else self._entry.list_as
        env, mounts = {_VARIABLE: uuid} if "envvar" in ways else {}, self._mounts
        if "volume-mounts" in ways:
            env = {_VARIABLE: _MOUNTED_LIST}
            mounts += (Mount("/dev/null", f"{_MOUNTED_LIST}/{uuid}", read_only=False),)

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
            mounts=mounts,
            env=env,
            cdi_devices=(f"{self._entry.cdi_kind}={uuid}",) if "cdi-cri" in ways else (),
            attributes=Attributes(
                subsystem="pci",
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

    def _nodes(self, own: list[str], present: Mapping[str, str]) -> tuple[tuple[Node, ...], str]:
        if not (self.is_gke or self._entry.pass_nodes):
            return (), ""
        # NVIDIA's runtime loads nvidia-uvm when it is needed. With GKE's way nothing would.
        needed = [*own, _CONTROL, *([_UVM] if self.is_gke else [])]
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
