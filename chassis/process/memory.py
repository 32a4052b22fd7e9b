"""How much memory the tree needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from chassis.names import CLUSTER, DRA
from chassis.process import immortal
from chassis.settings import Settings
from chassis.text import counted

# What a cgroup must allow, in MiB: kernel memory and some room for library code included.
_BASE = 87
# After the soak, which unshares more pages than the benchmark does.
_PER_PROCESS, _PER_PROCESS_IF_IMMORTAL = 12.0, 10.0
_PER_SHARED_RESOURCE = 0.5
_UNITS_IN_BASE = 16.0  # enough for 256 plain units, or a few thousand IDs
# For one that reads a config, as `check` does. Most leave that to the service, and take a quarter.
LARGE_COMMAND_MIB = 44
_ROOM_FOR_COMMANDS = 52


class Helper(NamedTuple):
    """A process that runs beside the plugins while the config needs it."""

    role: str
    title: str
    mib: int
    without_it: str  # the warning for when it does not fit
    is_optional: bool = False  # It gets only what every resource has left.


# Its resources share its process, and are not counted.
DRA_DRIVER = Helper(DRA, "the DRA driver", mib=32, without_it="the DRA driver is not started")
CLUSTER_CLIENT = Helper(
    CLUSTER,
    "the cluster process",
    mib=32,
    without_it="the cluster process is not started, so no Events are sent and no pod is replaced",
    is_optional=True,
)


def api_helpers(settings: Settings, *, needs_driver: bool) -> list[Helper]:
    """One process at most has a Kubernetes client."""
    return [DRA_DRIVER] if needs_driver else [CLUSTER_CLIENT] * settings.uses_cluster


@dataclass(frozen=True)
class Budget:
    """`resources` are those that need a device plugin."""

    limit_mib: int | None = None
    shared: bool = False
    helpers: Sequence[Helper] = ()
    units_mib: float = 0.0  # what the units and their IDs take, in all processes together
    has_immortal_code: bool = immortal.IS_POSSIBLE

    def least_mib(self, resources: int) -> int:
        """Enough to serve."""
        return math.ceil(self._without_units(resources) + max(self.units_mib - _UNITS_IN_BASE, 0))

    def needed_mib(self, resources: int) -> int:
        """The limit that we recommend. It has room for any two commands at once."""
        # Half of what units take is in commands, and the base has none of that.
        for_units = int(min(self.units_mib, _UNITS_IN_BASE) / 2)
        return self.least_mib(resources) + self._optional_mib + _ROOM_FOR_COMMANDS + for_units

    def fits(self, resources: int) -> bool:
        return self.limit_mib is None or self.least_mib(resources) <= self.limit_mib

    def fits_optional_helpers(self, resources: int) -> bool:
        least = self.least_mib(resources) + self._optional_mib
        return self.limit_mib is None or least <= self.limit_mib

    def room_for_units(self, resources: int) -> float:
        """The most that `units_mib` may be."""
        if self.limit_mib is None:
            return math.inf
        return _UNITS_IN_BASE + max(self.limit_mib - self._without_units(resources), 0)

    def advice(self, resources: int) -> str:
        needed = self.needed_mib(resources)
        parts = [each.title for each in self.helpers]
        if resources or DRA_DRIVER not in self.helpers:
            parts.insert(0, counted(resources, "resource"))
        text = f"allow {needed}Mi for {' and '.join(parts)}"
        if (for_units := needed - replace(self, units_mib=0).needed_mib(resources)) > 0:
            text += f", of which {for_units}Mi is for their many units and IDs"
        if (less := replace(self, shared=True).needed_mib(resources)) < needed:
            text += f", or {less}Mi with --isolation shared"
        return text

    def shortfall(self, resources: int) -> str:
        return f"the memory limit of {self.limit_mib}Mi is too small; {self.advice(resources)}"

    @property
    def _optional_mib(self) -> int:
        return sum(each.mib for each in self.helpers if each.is_optional)

    def _without_units(self, resources: int) -> float:
        process = _PER_PROCESS_IF_IMMORTAL if self.has_immortal_code else _PER_PROCESS
        plugins = process + _PER_SHARED_RESOURCE * resources if self.shared else process * resources
        return _BASE + plugins + sum(each.mib for each in self.helpers if not each.is_optional)


UNLIMITED = Budget()
