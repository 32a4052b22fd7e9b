"""What keeps us from the API server, each said once."""

from collections.abc import Callable
from http import HTTPStatus

from loguru import logger

from plugins.cluster.client import ApiFailure

_MISSING = "a right is missing"
_UNREACHABLE = "cannot watch the cluster; will keep trying"


class Troubles:
    """A right is a verb and a resource, as RBAC has them: "delete pods"."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._missing: set[str] = set()
        self._failing: dict[str, str] = {}  # why, by right

    @property
    def warnings(self) -> list[str]:
        missing = [f"{_MISSING}: devherd may not {right}" for right in sorted(self._missing)]
        return missing + [f"{_UNREACHABLE}: {why}" for why in self._failing.values()][:1]

    def note_success(self, right: str) -> None:
        if right in self._missing:
            logger.info("a right is granted", right=right)
        if right in self._missing or right in self._failing:
            self._missing.discard(right)
            self._failing.pop(right, None)
            self._on_change()

    def note_failure(self, right: str, failure: ApiFailure) -> None:
        if failure.code == HTTPStatus.FORBIDDEN:
            if right not in self._missing:
                logger.warning(_MISSING, right=right, reason=failure)
            self._missing.add(right)
            self._failing.pop(right, None)
        elif right.startswith("watch"):
            if not self._failing:
                logger.warning(_UNREACHABLE, reason=failure)
            self._failing[right] = str(failure)
        self._on_change()
