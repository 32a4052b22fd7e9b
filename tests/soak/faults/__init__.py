"""What can go wrong: a file for each family, and a generator for each fault.

    prepare, or begin a fault that lasts
    yield                # the clock starts
    strike, or end the fault
    yield condition      # optional: what must hold besides the kubelet's lists being true
    check and clean up   # once healed

A fault keeps `world`'s truth up to date, and draws only on `world.chance`.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    name: str
    steps: Callable
    goal: float | None  # seconds
    weight: float  # about how many in 1,000
    kills: bool = False  # it replaces a process, and so wipes out what that has leaked
    lasts: bool = False  # faults of other families may strike while it is in force
    anytime: bool = False  # it needs no healed tree and no last step, so it can overlap another
    alone: bool = False  # nothing may overlap it

    @property
    def family(self):
        return self.steps.__module__.rpartition(".")[2]


_FAULTS = []


def fault(name, **traits):
    def register(steps):
        _FAULTS.append(Fault(name, steps, **traits))
        return steps

    return register


def load_faults():
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return sorted(_FAULTS, key=lambda each: each.family)
