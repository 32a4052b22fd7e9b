"""Taking the runtime directory, and running supervisord in it until it stops."""

import contextlib
import errno
import io
import json
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from loguru import logger
from setproctitle import setproctitle

from chassis.errors import UserError
from chassis.files import connect_error, remove_dead_sockets, try_lock, write_atomically
from chassis.names import SUPERVISORD
from chassis.process import logs
from chassis.process.mounts import read_mounts
from chassis.process.wakeup import next_tick
from chassis.process.watchdog import BEAT_EVERY, Patrol, Pulse
from chassis.settings import FALLBACK_PREFIX, RuntimeDirectory, Settings
from chassis.state import copies
from devherd import __version__
from devherd.keeper.supervisord import SUPERVISOR_CONF
from devherd.launcher import child
from devherd.launcher.hooks import run_supervisord
from devherd.launcher.mounts import PluginMount
from devherd.launcher.output import LineAssembler, Stdout, append_to_log
from devherd.launcher.readiness import SystemdNotifier
from discovery.config.setup import Setup
from discovery.config.source import ConfigText, awaits_file, file_of
from plugins.device.directory import SOCKET_PREFIX, room_for_names

_HOUSEKEEPING_EVERY = 0.5
_OURS = (".report", ".starts")


def launch(setup: Setup) -> int:
    settings, text, runtime = setup.settings, setup.text, setup.settings.runtime_dir
    room_for_names(settings.plugin_directory)
    _take(runtime, text)
    # Flags and stdin cannot be read twice, so the children get what they came to.
    source = os.path.abspath(file_of(settings.config) or runtime.saved_config)
    source = "" if awaits_file(settings) else source
    os.environ.update(replace(settings, config=source).as_environment())
    stdout = Stdout()

    def write(line: bytes) -> None:
        stdout.write(line)
        append_to_log(runtime.log(SUPERVISORD), line)

    logs.configure(SUPERVISORD, settings.log_level, write)
    setproctitle(f"devherd: {SUPERVISORD}")
    given = "--device" if settings.device and not settings.config else text.name
    logger.info("starting", version=__version__, config=given, runtime_dir=runtime)
    for warning in setup.loaded.warnings:
        logger.warning(warning.summary, detail=warning)
    if settings.state_dir.parent == runtime.path:
        logger.warning("the state will not outlast this pod", state_dir=settings.state_dir)
    copies.start_with(runtime, settings.state_dir)
    tempfile.tempdir = str(runtime)  # supervisord insists on one that it can write to.
    child.preload()
    housekeeping = _Housekeeping(settings, stdout)
    try:
        stray = _StrayText(write)
        with contextlib.redirect_stderr(stray), contextlib.redirect_stdout(stray):
            run_supervisord(SUPERVISOR_CONF, stdout, housekeeping)
        remove_dead_sockets(settings.plugin_directory, SOCKET_PREFIX)
        for socket in (runtime.bus, runtime.requests):
            socket.unlink(missing_ok=True)
        if housekeeping.fatal:
            copies.restore_at_next_start(runtime)
            message, reason = housekeeping.fatal
            logger.bind(reason=reason).error(message)
            return 1
        logger.info("stopped")
        if runtime.path.parent == settings.plugin_directory and _is_fallback(runtime):
            shutil.rmtree(runtime.path, ignore_errors=True)  # It is on the host's disk.
        return 0
    finally:
        stdout.flush(patience=0.3)


def _take(runtime: RuntimeDirectory, text: ConfigText) -> None:
    try:
        runtime.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = try_lock(runtime.lock(SUPERVISORD))
        # Plain supervisord takes no lock, but it listens.
        if lock is None or connect_error(runtime.supervisor_socket) is None:
            raise UserError(
                f"another devherd{_pid_of_holder(runtime)} is already running in {runtime}; "
                "stop it, or give this one its own --runtime-dir"
            )
        # Whoever can write here can run programs as us. A volume comes with mode 0777.
        status = runtime.path.stat()
        if _is_fallback(runtime) and runtime.path.lstat().st_uid != os.geteuid():
            raise PermissionError(errno.EPERM, "another user has made it")
        if status.st_uid == os.geteuid() and not status.st_mode & stat.S_ISVTX:
            runtime.path.chmod(0o700)
        for folder in (runtime.programs, runtime.pulses):
            shutil.rmtree(folder, ignore_errors=True)
        for process in {
            SUPERVISORD,
            *(f.stem for f in runtime.path.iterdir() if f.suffix in _OURS),
        }:
            runtime.remove_files_of(process)
        runtime.supervisor_socket.unlink(missing_ok=True)
        write_atomically(runtime.saved_config, text.text.encode())
    except OSError as error:
        raise UserError(
            f"cannot use the runtime directory {runtime}: {error.strerror}; "
            "name one that you can write to with --runtime-dir"
        ) from error


def _is_fallback(runtime: RuntimeDirectory) -> bool:
    return runtime.path.name.startswith(FALLBACK_PREFIX)


def _pid_of_holder(runtime: RuntimeDirectory) -> str:
    try:
        return f" (pid {int((runtime.path / 'supervisord.pid').read_text())})"
    except (OSError, ValueError):
        return ""


class _Housekeeping:
    def __init__(self, settings: Settings, stdout: Stdout) -> None:
        self.fatal: tuple[str, str] | None = None  # the last log line, and its reason
        self._runtime = runtime = settings.runtime_dir
        self._stdout = stdout
        self._pulse = Pulse(runtime)
        self._patrol = Patrol(runtime, os.getpid(), of_children=True)
        shared = (settings.plugin_directory, settings.plugin_registry, settings.cdi_dir)
        self._mounts = {PluginMount(directory): "plugin" for directory in shared}
        self._mounts[PluginMount(settings.state_dir)] = "state"
        self._systemd = SystemdNotifier(settings.runtime_dir)
        self._mount_table = b""
        self._due = self._patrol_due = 0.0
        self._reported_drops = 0

    @property
    def is_urgent(self) -> bool:
        return self._systemd.is_awaited

    def turn(self) -> bool:
        if self._systemd.is_awaited:
            self._systemd.notify_if_ready()
        if (now := time.monotonic()) < self._due:
            return True
        self._due = next_tick(_HOUSEKEEPING_EVERY, now)
        if self._pulse.beat() and (now >= self._patrol_due or self._patrol.has_suspects):
            # In the turn after each beat, as a silence counts from when that beat is first seen.
            after_beat = _HOUSEKEEPING_EVERY
            self._patrol_due = next_tick(BEAT_EVERY, now - after_beat) + after_beat
            self._patrol.look()
        if (dropped := self._stdout.dropped) != self._reported_drops:
            report = {"pid": os.getpid(), "content": {"dropped_log_lines": dropped}}
            with contextlib.suppress(OSError):
                write_atomically(self._runtime.report(SUPERVISORD), json.dumps(report).encode())
                self._reported_drops = dropped
        if (text := Path("/proc/self/mountinfo").read_bytes()) != self._mount_table:
            self._mount_table, table = text, read_mounts()
            for mount, kind in self._mounts.items():
                if not self.fatal and (reason := mount.trouble(table)):
                    self.fatal = f"exiting so that the {kind} directory is mounted afresh", reason
        return self.fatal is None


class _StrayText(io.StringIO):
    """supervisord's HTTP server prints some of its errors."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        super().__init__()
        self._lines = LineAssembler(SUPERVISORD)
        self._write = write

    def write(self, text: str) -> int:
        for line in self._lines.feed(text.encode(errors="backslashreplace")):
            self._write(line)
        return len(text)
