"""Which resources may have a plugin. One too many for the memory limit would get all killed."""

from collections.abc import Container, Sequence

from loguru import logger

from chassis.process.memory import Budget, Helper, memory_limit_mib


class Admission:
    def __init__(self, *, shared: bool) -> None:
        self.refused: dict[str, str] = {}  # why, by resource
        self._shared = shared

    def admit(
        self, offered: list[str], running: Container[str], helpers: Sequence[Helper] = ()
    ) -> list[str]:
        """Those that run already stay. The limit is read anew, as a pod can be resized."""
        admitted = [resource for resource in offered if resource in running]
        waiting = [resource for resource in offered if resource not in running]
        budget = Budget(memory_limit_mib() if waiting else None, self._shared, helpers)
        refused = {}
        for resource in waiting:
            if budget.fits(len(admitted) + 1):
                admitted.append(resource)
                continue
            refused[resource] = f"not started: {budget.shortfall(len(offered))}"
            if resource not in self.refused:
                logger.error("a resource does not fit", resource=resource, reason=refused[resource])
        self.refused = refused
        return admitted
