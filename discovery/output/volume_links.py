"""What is said of bound volumes' links, and of the pods that one has led astray."""

from loguru import logger

from chassis.state.volumes import Volume
from chassis.text import some_of
from discovery.hardware.host_use_reader import mapped_volumes
from discovery.hardware.scanner import Scanner
from discovery.hardware.volume_disks import LinkedDisks
from discovery.hardware.volume_links import VolumeLinks
from discovery.rules.unit import Notice


class LinkKeeper:
    def __init__(self, scanner: Scanner) -> None:
        self.notices: set[Notice] = set()
        self._scanner = scanner
        self._links = VolumeLinks(scanner.read_disk)
        self._astray: set[str] = set()  # the volumes whose link we cannot mend

    def keep(self) -> None:
        volumes, self.notices, self._astray = self._scanner.known_volumes, set(), set()
        for name, led_to, leads_to, failure in self._links.mend(volumes.values()):
            volume = volumes[name]
            if failure:
                detail = f"{volume.path} leads to {led_to} ({failure}); let devherd write in /dev"
                message = "cannot keep a volume's link from another disk"
                self.notices.add(Notice(message, detail, volume.resource))
                self._astray.add(volume.name)
                continue
            log = logger.bind(resource=volume.resource, volume=volume.name, path=volume.path)
            message = "volume link restored" if leads_to else "volume link removed"
            log.warning(message, reason=f"it led to {led_to}" if led_to else "its disk is back")
            self._scanner.poll_soon()
        for name, disks in self._links.disks.items():
            if disks.copies:
                self.notices.add(_of_copies(volumes[name], disks))

    def mapped_to_copies(self) -> set[tuple[str, str]]:
        """Volumes, each with the UID of a pod that has a copy where a new one would not.

        After a reboot the kubelet can map a volume before we have started.
        """
        copies = {
            (name, copy.node)
            for name, disks in self._links.disks.items()
            for copy in disks.copies
            if disks.own and name not in self._astray
        }
        mapped = mapped_volumes() if copies else ()
        return {(volume, pod) for volume, pod, node in mapped if (volume, node) in copies}


def _of_copies(volume: Volume, disks: LinkedDisks) -> Notice:
    nodes = some_of([each.node for each in disks.copies])
    detail = f"{nodes} may be taken for {volume.device} of {volume.name}; "
    if disks.own:
        detail += "unplug the copy, or give it a new UUID"
    else:
        detail += "new pods wait until that disk is there alone, connected as it was before"
    return Notice("a volume's disk has a copy", detail, volume.resource)
