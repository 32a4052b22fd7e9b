"""What the driver and the cluster part of its process tell each other of pods."""

from collections.abc import Callable, Iterable, Mapping

from plugins.cluster.pods import Pod
from plugins.dra.driver import Driver
from plugins.dra.shared import Shared


class WaitingPods:
    """See `plugins.cluster.rebooted.Driver`."""

    def __init__(self, drivers: Mapping[str, Driver], shared: Shared) -> None:
        self._drivers, self._shared = drivers, shared

    def follow(self, pods: Callable[[], Iterable[Pod]]) -> None:
        self._shared.pods = pods

    @property
    def registered_at(self) -> float:
        times = [each.registration.registered_at for each in self._drivers.values()]
        return max(times) if times and all(times) else 0.0

    async def is_awaited_for(self, claim: str) -> bool:
        for each in list(self._drivers.values()):
            if await each.preparer.is_awaited_for(claim, each.registration.registered_at):
                return True
        return False

    def take_refusals(self) -> dict[str, str]:
        refusals = {}
        for each in self._drivers.values():
            refusals.update(each.preparer.refusals)
            each.preparer.refusals.clear()
        return refusals
