"""Where log lines go: to stdout without ever blocking, and to a small file for each process."""

import contextlib
import os
import select
import time
from pathlib import Path

from chassis.names import SUPERVISORD
from chassis.process.log_records import as_json_line, json_line

_MOST_PENDING = 256 * 1024
_LONGEST_LINE = 128 * 1024
_LONGEST_FILE = 256 * 1024


class Stdout:
    """Whole lines, in order. While nobody reads them, new ones are dropped and counted.

    O_NONBLOCK would change the descriptor for whoever shares it. Instead, we write only when
    poll allows, and then at most PIPE_BUF bytes, for which there is room.
    """

    def __init__(self, descriptor: int = 1) -> None:
        self.descriptor = descriptor
        self.dropped = 0
        self.pending = bytearray()
        self._unreported = 0
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLOUT)

    def write(self, line: bytes) -> None:
        if self._unreported or len(self.pending) > _MOST_PENDING:
            self.dropped += 1
            self._unreported += 1
        else:
            self.pending += line
        self.flush()

    def flush(self, patience: float = 0.0) -> None:
        deadline = time.monotonic() + patience
        while self.pending and self._poll.poll(max(deadline - time.monotonic(), 0) * 1000):
            try:
                del self.pending[: os.write(self.descriptor, self.pending[: select.PIPE_BUF])]
            except BlockingIOError:
                return
            except OSError:  # The reader has gone, or the disk is full.
                self.dropped += self.pending.count(b"\n")
                self.pending.clear()
                self._unreported = 0
            if self._unreported and not self.pending:
                message = "log lines were dropped because nobody read them"
                self.pending += json_line(
                    "warning", SUPERVISORD, message, {"count": self._unreported}
                )
                self._unreported = 0


def append_to_log(path: Path, line: bytes) -> None:
    """For `devherd logs` and `supervisorctl tail`. A full runtime directory must not stop us."""
    with contextlib.suppress(OSError), open(path, "ab", buffering=0) as file:
        file.write(line)
        if file.tell() > _LONGEST_FILE:
            path.replace(f"{path}.1")
            path.touch()


class LineAssembler:
    """Turns a child's output, which arrives in arbitrary pieces, into JSON lines."""

    def __init__(self, process: str) -> None:
        self._process = process
        self._partial = b""

    def feed(self, data: bytes) -> list[bytes]:
        *lines, self._partial = (self._partial + data).split(b"\n")
        if len(self._partial) > _LONGEST_LINE:
            lines.append(self._partial)
            self._partial = b""
        return [as_json_line(line, self._process) for line in lines if line.strip()]
