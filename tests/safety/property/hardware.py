"""Generated hardware: physical things, which come, go and change."""

import itertools
from dataclasses import dataclass, field, replace

from tests.safety.property.kernel_devices import BOARD, DESCRIBERS, labelled

_PORTS = range(1, 9)


@dataclass(eq=False)
class Thing:
    kind: str
    serial: str
    port: int
    labels: list = field(default_factory=list)  # of its partitions
    has_volumes: bool = False  # Its last partition is an LVM physical volume.
    is_twin: bool = False  # Another thing has its serial.
    devices: list = field(default_factory=list)  # empty while it is unplugged
    numbers: list = field(default_factory=list)

    @property
    def bus(self):
        return "usb" if self.kind in ("adapter", "stick") else self.kind

    @property
    def name(self):
        """Without a serial, whatever is in a port is the same thing to everybody."""
        is_by_port = self.is_twin or not self.serial
        return f"{self.kind}@{self.port}" if is_by_port else self.serial


class Machine:
    def __init__(self, things=()):
        self.things = list(things)
        self.mounts = {}  # cells by node
        self.signatures = {}  # types by the cells that bear them
        self._arrivals = itertools.count(1)
        self._serials = (f"S{number}" for number in itertools.count(1))
        self._labels = (f"{prefix}{n}" for n in itertools.count(1) for prefix in ("db", "log"))
        self._addresses = itertools.count(2)

    def fill(self, random):
        kinds = ["sata", "sata", "lun", "nvme", "adapter", "adapter", "stick", "gpu"]
        for kind in random.sample(kinds, random.choice((1, 1, 2, 2, 3))):
            self._add(kind, random)
        self.boot(random.sample(self.things, len(self.things)))

    def _add(self, kind, random):
        is_anonymous = kind == "gpu" or (kind not in ("lun", "nvme") and random.random() < 0.25)
        serial = "" if is_anonymous else next(self._serials)
        first = self._new(kind, serial, random)
        if kind == "lun":  # The second path.
            self.things.append(replace(first, port=self._free_port(first, random)))
        elif kind == "adapter" and serial and random.random() < 0.4:
            first.is_twin = self._new(kind, serial, random).is_twin = True
        elif random.random() < 0.5:
            self._new(kind, "" if is_anonymous else next(self._serials), random)

    def _new(self, kind, serial, random):
        thing = Thing(kind, serial, 0)
        thing.port = self._free_port(thing, random)
        if kind not in ("adapter", "gpu"):
            thing.labels = [next(self._labels) for _ in range(random.randint(0, 2))]
            thing.has_volumes = bool(thing.labels) and kind == "sata" and random.random() < 0.4
        self.things.append(thing)
        return thing

    def _free_port(self, thing, random):
        taken = {each.port for each in self.things if each.bus == thing.bus}
        return random.choice([port for port in _PORTS if port not in taken])

    @property
    def devices(self):
        return [*BOARD, *(self._probed(d) for thing in self.things for d in thing.devices)]

    @property
    def host_cells(self):
        """The host also owns the metadata of each LVM physical volume."""
        metadata = {cell for each in self.devices for cell in each.cells if cell.endswith("/lvm")}
        return metadata.union(*self.mounts.values(), *self.signatures)

    def _probed(self, device):
        if device.subsystem != "block" or device.cells not in self.signatures:
            return device
        return replace(
            device, record={**device.record, "ID_FS_TYPE": self.signatures[device.cells]}
        )

    def plug(self, thing):
        arrival = next(self._arrivals)
        described = DESCRIBERS[thing.kind](thing, lambda pool: self._number(thing, pool))
        thing.devices = [replace(each, thing=thing.name, arrival=arrival) for each in described]

    def unplug(self, thing):
        for device in thing.devices:
            self.mounts.pop(device.node, None)
        thing.devices, thing.numbers = [], []

    def move(self, thing, random):
        """To a free port, or in exchange with another thing that has a serial of its own."""
        others = [e for e in self.things if e.bus == thing.bus and e.serial and not e.is_twin]
        other = random.choice(others)
        self.unplug(thing)
        self.unplug(other)
        if other is thing:
            thing.port = self._free_port(thing, random)
        else:
            thing.port, other.port = other.port, thing.port
            self.plug(other)
        self.plug(thing)

    def exchange(self, thing, serial=None):
        """For a new one in the same port, with the same labels."""
        paths = [each for each in self.things if each.serial == thing.serial]
        serial = serial or next(self._serials)
        for each in paths:
            self.unplug(each)
        for each in paths:
            each.serial = serial
            self.plug(each)

    def relabel(self, thing, random):
        """Rewriting the table makes the kernel remove and add each partition."""
        old, arrival = list(thing.labels), next(self._arrivals)
        thing.labels[:] = old[::-1] if random.random() < 0.5 else [next(self._labels), *old[1:]]
        new = dict(zip(old, thing.labels, strict=True))
        for each in (each for each in self.things if each.labels is thing.labels):
            each.devices = [
                replace(labelled(device, new[device.label]), arrival=arrival)
                if device.label
                else device
                for device in each.devices
            ]

    def boot(self, present):
        """The order in which things are found gives their numbers."""
        for thing in self.things:
            self.unplug(thing)
        self._addresses = itertools.count(2)
        for thing in present:
            self.plug(thing)

    def _number(self, thing, pool):
        if pool == "usb":  # Addresses are not used again until they wrap around.
            return next(self._addresses)
        taken = {each for other in self.things for each in other.numbers}
        number = next(n for n in itertools.count() if (pool, n) not in taken)
        thing.numbers.append((pool, number))
        return number
