"""Labels for what is present, in a file that node-feature-discovery puts on the Node."""

import asyncio
import re
import time
from collections.abc import Iterator
from pathlib import Path

from chassis.files import write_atomically
from chassis.names import label_text
from chassis.process.wakeup import Wakeup
from discovery.catalog.deciding import Decision
from discovery.rules.unit import Notice, Unit

_MOST_BYTES = 64_000  # It ignores a larger file.
# So that the labels of a devherd that has been removed go too.
_EXPIRE_AFTER = 3600.0
_RENEW_EVERY = 600.0
_RETRY_AFTER = 5.0


class FeatureFile:
    def __init__(self, path: str) -> None:
        self.notices: set[Notice] = set()
        self._path, self._wakeup = path, Wakeup()
        self._decision: Decision | None = None
        self._text: str | None = None

    def show(self, decision: Decision) -> None:
        if self._path and decision is not self._decision:
            self._decision = decision
            if (text := _text_of(decision)) != self._text:
                self._text = text
                self._wakeup.notify()

    async def keep(self) -> None:
        await self._wakeup.wait_for(lambda: self._text is not None)
        while True:
            seen, expiry = self._wakeup.count, time.gmtime(time.time() + _EXPIRE_AFTER)
            data = f"# +expiry-time={time.strftime('%Y-%m-%dT%H:%M:%SZ', expiry)}\n{self._text}"
            try:
                await asyncio.to_thread(write_atomically, Path(self._path), data.encode())
            except OSError as error:
                detail = f"{self._path}: {error.strerror}"
                self.notices = {Notice("cannot write the node's features", detail)}
            else:
                self.notices = set()
            if self._wakeup.count == seen:
                await self._wakeup.wait(_RETRY_AFTER if self.notices else _RENEW_EVERY)


def _text_of(decision: Decision) -> str:
    present = {name: list(_present(name, decision)) for name in sorted(decision.listings)}
    labels: dict[str, str] = {}
    for resource, units in present.items():
        if units:
            labels |= {_key(resource, "present"): "true", _key(resource, "units"): str(len(units))}
    for resource, units in present.items():  # These come last, as the file may be cut.
        labels |= {_key(resource, f"serial-{u.serial}"): "true" for u in units if u.serial}
    text = "".join(f"{key}={value}\n" for key, value in labels.items())
    return text if len(text) <= _MOST_BYTES else re.sub(r"[^\n]*\Z", "", text[:_MOST_BYTES])


def _present(resource: str, decision: Decision) -> Iterator[Unit]:
    """Without the host's own disks, which a broad rule matches on every node."""
    known = decision.memory.resources[resource].units
    for unit in decision.listings[resource].units:
        is_there = unit.name in known and known[unit.name].gone_since is None
        if is_there and (not unit.problem or (unit.footprint.parts and not unit.host_uses)):
            yield unit


def _key(resource: str, fact: str) -> str:
    domain, _, name = resource.partition("/")
    return f"{domain}/{label_text(f'{name}.{fact}')}"
