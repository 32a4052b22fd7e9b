"""Whether the MPS control daemon answers. It is NVIDIA's or GKE's, and we only ask it."""

import errno
import math
import os
import shutil
import subprocess
import threading
import time

from chassis.files import inode_of
from chassis.text import from_device
from discovery.kinds.nvidia.readings import MpsPipes

_PROGRAM = "nvidia-cuda-mps-control"
_GKE_PROGRAMS = "/usr/local/nvidia/bin"
_QUESTION = b"get_default_active_thread_percentage\n"
_PATIENCE = 5.0
# The daemon logs each question, and its log may be in memory.
_ASK_EVERY = 10.0
_ASK_IN_TROUBLE_EVERY = 2.0
_SILENT = f"the MPS control daemon did not answer in {_PATIENCE:g} s"


class MpsDaemon:
    def __init__(self, pipes: MpsPipes) -> None:
        self._pipes = pipes
        self._trouble: str | None = None
        self._asking: threading.Thread | None = None
        self._asked_at, self._sockets = -math.inf, [0]

    def trouble(self) -> str | None:
        """Empty while it answers, and None until that is known. It never waits."""
        now = time.monotonic()
        if self._asking and self._asking.is_alive():  # Even a kill may not end the program.
            if now > self._asked_at + _PATIENCE:
                self._trouble = _SILENT
            return self._trouble
        # The daemon makes its socket anew when it starts, and removes it when it quits.
        sockets = [inode_of(f"{each}/control") for each in self._pipes.directories]
        pause = _ASK_EVERY if self._trouble == "" else _ASK_IN_TROUBLE_EVERY
        if sockets != self._sockets or now > self._asked_at + pause:
            self._asked_at, self._sockets = now, sockets
            self._asking = threading.Thread(target=self._ask, daemon=True)
            try:
                self._asking.start()
            except RuntimeError:  # At the pids limit, what we knew stands.
                self._asking = None
        return self._trouble

    def wait_for_trouble(self) -> str:
        self.trouble()
        if self._asking:
            self._asking.join(_PATIENCE)
        return _SILENT if self._trouble is None else self._trouble

    def _ask(self) -> None:
        try:
            self._trouble = _trouble_with(self._pipes)
        except subprocess.TimeoutExpired:
            self._trouble = _SILENT
        except OSError as error:
            if error.errno != errno.EAGAIN or self._trouble is None:
                self._trouble = f"cannot run {_PROGRAM}: {error.strerror}"


def _trouble_with(pipes: MpsPipes) -> str:
    if not (program := shutil.which(_PROGRAM) or shutil.which(_PROGRAM, path=_GKE_PROGRAMS)):
        return f"devherd cannot ask the MPS control daemon: put {_PROGRAM} in its PATH"
    if not (directory := next(filter(os.path.isdir, pipes.directories), None)):
        return f"there is no {pipes.directories[0]}; start the MPS control daemon, and mount that"
    done = subprocess.run(
        [program],
        input=_QUESTION,
        env={**os.environ, "CUDA_MPS_PIPE_DIRECTORY": directory},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=_PATIENCE,
        check=False,
    )
    said = " ".join(from_device(done.stdout[-200:]).split()) or f"exit code {done.returncode}"
    return f"the MPS control daemon does not answer: {said}" if done.returncode else ""
