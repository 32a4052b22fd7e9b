"""Finding out whether a holder that only the kubelet's checkpoint names still lives.

Our List has the kubelet forget deleted pods, so the next checkpoint that it writes is exact.
"""

from collections.abc import Set

_CONFIRM_EVERY = 60.0
_CONFIRM_URGENTLY_EVERY = 2.0


class UnlistedHolders:
    def __init__(self) -> None:
        self._last: Set[str] = frozenset()
        self._confirmed: Set[str] = frozenset()
        self._confirmed_at = float("-inf")

    def need_confirming(self, pods: Set[str], now: float, *, urgently: bool) -> bool:
        """Call it after each reading. `urgently`: some unit waits for a pod to go."""
        # One reading alone can fall between a pod's coming or going and the checkpoint.
        lasting, self._last = pods & self._last, pods
        is_due = now >= self._confirmed_at + (
            _CONFIRM_URGENTLY_EVERY if urgently else _CONFIRM_EVERY
        )
        if not lasting or (lasting <= self._confirmed and not is_due):
            return False
        self._confirmed, self._confirmed_at = lasting, now
        return True
