"""volumes.json: the PersistentVolumes that may be a disk of this node.

The cluster process writes it, and discovery keeps those disks from every other use. It outlasts an
outage of the API server and a reboot.
"""

import contextlib
from pathlib import Path

import msgspec

from chassis.state.file import StateFile, UnusableState

FILE_NAME = "volumes.json"
BOUND = "Bound"
# In memory, so after a reboot a volume leads nowhere until discovery has found its disk.
LINKS = "/dev/disk/devherd"
MOVED_TO = "devherd/moved-to"  # An operator annotates a volume so, with its disk's place.


def path_of(volume: str) -> str:
    return f"{LINKS}/{volume}"


class Volume(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    path: str
    uid: str = ""  # empty while it is about to be made
    other_node: str = ""  # if it is there, and not here

    # These are set if some devherd has made it.
    identity: tuple[str, str] | None = None  # of its disk
    udev_link: str = ""  # which its disk has, and any copy of that
    moved_to: str = ""
    resource: str = ""
    device: str = ""  # such as "partition db_3"
    is_ours: bool = False  # and not another release's

    # These are kept only of our own.
    phase: str = ""
    claim: str = ""  # namespace/name
    claim_uid: str = ""
    was_bound: bool = False  # An operator can take the claim out of a volume that has its data.
    pods: tuple[tuple[str, str], ...] = ()  # the namespace/name and the UID of each

    @property
    def found_by(self) -> str:
        return self.udev_link or self.path

    @property
    def has_own_link(self) -> bool:
        """Or else its path is udevd's link. The API server lets nobody change a path."""
        return self.path == path_of(self.name)


class StoredVolumes(msgspec.Struct):
    volumes: list[Volume]

    @property
    def by_name(self) -> dict[str, Volume]:
        return {each.name: each for each in self.volumes}


def volumes_file(state_dir: Path) -> StateFile[StoredVolumes]:
    return StateFile(state_dir / FILE_NAME, StoredVolumes, format=1)


def read_volumes(state_dir: Path) -> StoredVolumes | None:
    """None if the API server has never been asked. A file of no use is set aside by its writer."""
    file = volumes_file(state_dir)
    with contextlib.suppress(OSError, UnusableState):
        return file.read_copy() or file.read()
    return None
