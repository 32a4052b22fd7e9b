"""Writing a process's report. `reports` says what is in it."""

import asyncio
import contextlib
import json
import os
from collections.abc import Callable, Mapping

from loguru import logger

from chassis.files import write_atomically
from chassis.settings import RuntimeDirectory

_RETRY_AFTER = 1.0


class Reporter:
    """Writes the report shortly after a change, off the path that serves the kubelet."""

    def __init__(
        self,
        runtime: RuntimeDirectory,
        process: str,
        content: Callable[[], Mapping[str, object]],
        *,
        counts_tasks: bool = True,
    ) -> None:
        """Counting walks all tasks, so only one report in a process should."""
        self._counts_tasks = counts_tasks
        self._path = runtime.report(process)
        self._content = content
        self._timer: asyncio.TimerHandle | None = None
        self._failing = False
        self._write()

    def touch(self, delay: float = 0.01) -> None:
        loop = asyncio.get_running_loop()
        if self._timer is None:
            self._timer = loop.call_later(delay, self._write)
        elif not self._timer.cancelled() and self._timer.when() > loop.time() + delay:
            self._timer.cancel()
            self._timer = loop.call_later(delay, self._write)

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()  # It stays set, so nothing schedules another.

    def _write(self) -> None:
        self._timer = None
        report = {"pid": os.getpid(), "content": self._content()}
        if self._counts_tasks:  # It shows a leak.
            report["tasks"] = len(asyncio.all_tasks())
        try:
            write_atomically(self._path, json.dumps(report).encode())
        except OSError as error:
            with contextlib.suppress(OSError):  # The old one may say "in sync" for ever.
                self._path.unlink()
            if not self._failing:
                logger.warning("cannot write the report; will keep trying", reason=error)
            self._failing = True
            self.touch(_RETRY_AFTER)
        else:
            self._failing = False
