"""A resource in one line."""

from typing import Any


def summary_of(described: dict[str, Any]) -> str:
    health = f"{described['healthy']} of {described['total']} healthy"
    api = {"dra": ", through DRA", "volume": ", as volumes"}.get(described["api"], "")
    return f"{described['name']}: {health if described['units'] else 'nothing matches'}{api}"
