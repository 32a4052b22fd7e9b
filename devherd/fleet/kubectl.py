"""The user's own kubectl, so that every way of signing in to a cluster works."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

from chassis.errors import UserError

Object = dict[str, Any]

# A list of every node can be large, and is not what the limit for one node is meant for.
_LEAST_FOR_A_LIST = 60.0
_TIME_TO_SIGN_IN = 300.0
# kubectl's own failures also exit with 1. Only this line says that the command ran.
_REMOTE_EXIT = re.compile(r"command terminated with exit code (\d+)\s*\Z")


class CannotAsk(UserError):
    """kubectl, the API server or a node gave no answer."""

    exit_code = 3


@dataclass(frozen=True)
class Output:
    code: int
    stdout: str
    stderr: str

    @property
    def complaint(self) -> str:
        return last_line(self.stderr) or f"exit code {self.code}"


def last_line(text: str) -> str:
    """Warnings and retries come before the error that ended a command, and only a hint after."""
    return text.partition("\nSee 'kubectl ")[0].strip().rpartition("\n")[2].strip()


class Kubectl:
    """Threads may share it. `close` ends every call that is still running."""

    def __init__(self, flags: Sequence[str], timeout: float) -> None:
        wanted = os.environ.get("KUBECTL_PATH") or "kubectl"
        if (program := shutil.which(wanted)) is None:
            raise CannotAsk(f"cannot find {wanted}; put kubectl on PATH, or set KUBECTL_PATH")
        self._program, self._flags, self._timeout = program, flags, timeout
        self._running: set[subprocess.Popen[str]] = set()
        self._lock, self._is_closed = threading.Lock(), False

    def get(self, *words: str, may_prompt: bool = False) -> Object:
        """With `may_prompt`, kubectl has the terminal, where a sign-in can ask and tell."""
        is_attended = may_prompt and sys.stdin is not None and sys.stdin.isatty()
        limit = max(self._timeout, _TIME_TO_SIGN_IN if is_attended else _LEAST_FOR_A_LIST)
        try:
            output = self._run(["get", "--output=json", *words], limit, is_attended=is_attended)
            if output.code:
                raise CannotAsk(output.complaint)
            found: Object = json.loads(output.stdout or "{}")  # Nothing, for --ignore-not-found.
        except (CannotAsk, ValueError) as error:
            raise CannotAsk(f"cannot get {words[0]}: {error}") from error
        return found

    def items(self, *words: str, may_prompt: bool = False) -> list[Object]:
        return list(self.get(*words, may_prompt=may_prompt).get("items") or ())

    def read(self, *words: str, limit: float | None = None) -> str:
        output = self._run(words, limit or self._timeout)
        if output.code:
            raise CannotAsk(output.complaint)
        return output.stdout

    def execute(self, target: Sequence[str], command: Sequence[str]) -> Output:
        """What the command itself gave, whatever its exit code."""
        output = self._run(["exec", *target, "--", *command], self._timeout)
        if ended := _REMOTE_EXIT.search(output.stderr):
            return Output(int(ended[1]), output.stdout, output.stderr[: ended.start()])
        if output.code:
            raise CannotAsk(output.complaint)
        return output

    @contextlib.contextmanager
    def started(
        self, words: Sequence[str], *, stdin: int | None, stderr: int | IO[str] | None
    ) -> Iterator[subprocess.Popen[str]]:
        with self._lock:
            if self._is_closed:
                raise CannotAsk("interrupted")
            try:
                process = subprocess.Popen(
                    [self._program, words[0], *self._flags, *words[1:]],
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=stderr,
                    encoding="utf-8",
                    errors="backslashreplace",
                )
            except OSError as error:
                raise CannotAsk(f"cannot run {self._program}: {error.strerror}") from error
            self._running.add(process)
        with process:
            try:
                yield process
            finally:
                process.kill()
                with self._lock:
                    self._running.remove(process)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for process in self._running:
                process.kill()

    def _run(self, words: Sequence[str], limit: float, *, is_attended: bool = False) -> Output:
        stdin, stderr = (None, None) if is_attended else (subprocess.DEVNULL, subprocess.PIPE)
        with self.started(words, stdin=stdin, stderr=stderr) as process:
            try:
                printed, complained = process.communicate(timeout=limit)
            except subprocess.TimeoutExpired:
                raise CannotAsk(f"timed out after {limit:g} s") from None
            return Output(process.returncode, printed, complained or "")
