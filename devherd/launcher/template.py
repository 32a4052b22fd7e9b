"""A copy of supervisord that does nothing but fork, so that all children share the same pages.

Forked from supervisord itself, each child would be left with its own version of every page that
supervisord's work had touched since the last fork. The template forks twice, and the orphan passes
to supervisord, which is then its parent in every respect.
"""

import contextlib
import ctypes
import os
import signal
import socket
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from setproctitle import setproctitle

from chassis.process.lifecycle import die_with_parent
from chassis.process.stalls import Stall, wait_for_answer, wants_cpu
from chassis.process.watchdog import LIBC
from chassis.settings import Settings
from devherd.launcher import child, pages

_PR_SET_CHILD_SUBREAPER = 36
_STALLED_AFTER = 4.0
_LONGEST_REQUEST = 65536
_REQUESTS = 3  # the template's descriptor for them


class Template:
    def __init__(self, while_waiting: Callable[[], object]) -> None:
        self._while_waiting = while_waiting
        self._requests: socket.socket | None = None
        self._pid = 0

    def spawn(self, role: list[str], stdin: int, stdout: int) -> int:
        """The new child's pid. A template that has died or hangs is replaced."""
        request = " ".join(role).encode()
        if self._requests is not None:
            with contextlib.suppress(OSError):
                return self._ask(self._requests, request, stdin, stdout)
        return self._ask(self._start(), request, stdin, stdout)

    def close(self) -> None:
        if self._requests is not None:
            self._requests.close()
            self._requests = None
            # It is our child, so until we have reaped it, its pid is nobody else's.
            with contextlib.suppress(ChildProcessError):
                if not os.waitpid(self._pid, os.WNOHANG)[0]:
                    os.kill(self._pid, signal.SIGKILL)
                    os.waitpid(self._pid, 0)

    def _start(self) -> socket.socket:
        self.close()
        if LIBC.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)):
            raise OSError(ctypes.get_errno(), "cannot adopt children")
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, child.signals_blocked():
            try:
                self._pid = os.fork()
            except OSError:
                ours.close()
                raise
            if not self._pid:
                _serve(theirs.fileno())
        self._requests = ours
        return ours

    def _ask(self, requests: socket.socket, request: bytes, stdin: int, stdout: int) -> int:
        """The child runs only once we know its pid, so one that we gave up on is no stray."""
        gate, opener = os.pipe()
        try:
            socket.send_fds(requests, [request], [stdin, stdout, gate])
            stall = Stall(self._wants_cpu, None)
            wait_for_answer(requests, lambda: self._has_stalled(stall))
            if not (answer := requests.recv(16)):
                raise OSError("the template has died")
            os.write(opener, b"go")
            return int(answer)
        except OSError as error:
            self.close()
            raise OSError(error.errno or 0, str(error)) from error
        finally:
            os.close(gate)
            os.close(opener)

    def _has_stalled(self, stall: Stall) -> bool:
        self._while_waiting()
        return stall.seconds() > _STALLED_AFTER

    def _wants_cpu(self) -> bool:
        """It waits for the process between it and the child."""
        between = []
        with contextlib.suppress(OSError):
            between = Path(f"/proc/{self._pid}/task/{self._pid}/children").read_text().split()
        return any(map(wants_cpu, (self._pid, *map(int, between))))


def _serve(descriptor: int) -> NoReturn:
    try:
        die_with_parent()
        child.shed_supervisord(keeping=descriptor, at=_REQUESTS)
        setproctitle("devherd: template")
        requests = socket.socket(fileno=_REQUESTS)
        os.environ["SUPERVISOR_ENABLED"] = "1"
        settings = Settings.resolve()
        pages.prepare_for_sharing()
        while True:
            request, descriptors, _, _ = socket.recv_fds(requests, _LONGEST_REQUEST, 3)
            if not request:
                break
            requests.send(_fork_orphan(request, settings, *descriptors))
            for each in descriptors:
                os.close(each)
    finally:
        os._exit(0)


def _fork_orphan(request: bytes, settings: Settings, stdin: int, stdout: int, gate: int) -> bytes:
    """Its pid, once the process between us has gone. Nothing if a fork has failed."""
    reader, writer = os.pipe()
    if not (between := os.fork()):
        try:
            if pid := os.fork():
                os.write(writer, b"%d" % pid)
                os._exit(0)
            os.close(writer)
            if os.read(gate, 2):
                child.become(request.decode().split(), settings, stdin, stdout)
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(between, 0)
    answer = os.read(reader, 16)
    os.close(reader)
    return answer
