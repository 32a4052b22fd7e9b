"""Which resources may have a plugin. One too many for the memory limit would get all killed."""

from collections.abc import Container, Sequence
from dataclasses import replace

from loguru import logger

from chassis.process.cgroup import memory_limit_mib
from chassis.process.memory import Budget, Helper
from protos.bus_pb2 import Catalog


class Admission:
    def __init__(self, *, shared: bool) -> None:
        self.refused: dict[str, str] = {}  # why, by resource
        self._shared = shared

    def admit(
        self, catalog: Catalog, running: Container[str], helpers: Sequence[Helper] = ()
    ) -> list[str]:
        """Those that run already stay. The limit is read anew, as a pod can be resized."""
        offered = catalog.resources
        admitted = [resource for resource in offered if resource in running]
        waiting = [resource for resource in offered if resource not in running]
        limit = memory_limit_mib() if waiting else None
        weights = catalog.units_mib
        for_all = Budget(limit, self._shared, helpers, sum(weights.values()))
        taken = for_all.units_mib - sum(weights[resource] for resource in waiting)
        refused = {}
        for resource in waiting:
            if replace(for_all, units_mib=taken + weights[resource]).fits(len(admitted) + 1):
                admitted.append(resource)
                taken += weights[resource]
                continue
            refused[resource] = f"not started: {for_all.shortfall(len(offered))}"
            if resource not in self.refused:
                logger.error("a resource does not fit", resource=resource, reason=refused[resource])
        self.refused = refused
        return admitted
