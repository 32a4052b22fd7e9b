"""Everything that depends on supervisord's internals. Its version is pinned for this file.

1. Output: whole JSON lines, from the children and from supervisord itself.
2. Pace: the loop wakes for a signal or a change of state, where it would sleep for a second.
3. Respawn: our back-off, where supervisord's is either none or endless.
4. Fork: children come from a template with their code loaded, where each would import its own copy.
5. Shutdown: all children stop at once, where they would stop one by one.
6. SIGHUP: discovery reloads the config, where every child would restart.
"""

import contextlib
import os
import select
import shlex
import signal
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Protocol

from loguru import logger
from supervisor import dispatchers, events, loggers, options, poller, process, supervisord
from supervisor.medusa.asyncore_25 import ExitNow
from supervisor.states import ProcessStates, SupervisorStates

from chassis.errors import UserError
from chassis.names import DISCOVERY
from chassis.process.wakeup import until_tick
from devherd.launcher.output import LineAssembler, Stdout, append_to_log
from devherd.launcher.respawn import RespawnPolicy
from devherd.launcher.template import Template

_ROLE_COMMAND = ["devherd", "process"]
# For a while after a change, since answers to supervisorctl and kill deadlines are polled for.
_BRISK_TIMEOUT = 0.05
_BRISK_FOR = 1.5
_LONGEST_TURN = 0.5
_MANY_PIPES = 40  # Each child has two.
# These are true, and by design: the socket's directory is private.
_NO_NEWS = ("is running as root", "without any HTTP authentication")


class Chores(Protocol):
    def turn(self) -> bool:
        """Runs at least once a second. False shuts down."""

    @property
    def is_urgent(self) -> bool:
        """Whether the next turn should come soon."""


class _Poller(poller.PollPoller):
    changed = False
    stays_brisk = False
    brisk_until = 0.0
    has_spawned_at = 0.0  # first, in this turn
    pipes: Collection[int] = ()  # to and from the children
    has_carried_output = False  # in the last turn

    def hurry(self, delay: float = 0.0) -> None:
        self.changed = True
        self.brisk_until = max(self.brisk_until, time.monotonic() + delay + _BRISK_FOR)

    def poll(self, timeout: float) -> Any:
        if self.changed:
            self.changed, timeout = False, 0
        else:
            if self.has_carried_output and len(self.pipes) > _MANY_PIPES and not self.writables:
                self._let_output_gather()
            is_brisk = self.stays_brisk or time.monotonic() < self.brisk_until
            timeout = _BRISK_TIMEOUT if is_brisk else until_tick(timeout)
        self.has_spawned_at, self.has_carried_output = 0.0, False
        return super().poll(timeout)

    def _let_output_gather(self) -> None:
        """A turn walks all processes. One for each of their lines would cost their square."""
        others = select.poll()
        for descriptor in self.readables.difference(self.pipes):
            others.register(descriptor, select.POLLIN)
        others.poll(_BRISK_TIMEOUT * 1000)


class _ChildOutput(dispatchers.POutputDispatcher):
    def _init_normallog(self) -> None:
        self._lines = LineAssembler(self.process.config.name)

    def _log(self, data: bytes) -> None:
        config = self.process.config
        config.options.poller.has_carried_output = True
        for line in self._lines.feed(data):
            config.options.stdout.write(line)
            append_to_log(Path(config.stdout_logfile), line)

    def end_last_line(self) -> None:
        self._log(b"\n")


class _Process(process.Subprocess):
    backoff: int

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self._policy = RespawnPolicy()
        self._started_at = self._not_before = 0.0
        command = shlex.split(config.command)
        self.role = command[2:] if command[:2] == _ROLE_COMMAND else None
        resource = {"resource": command[3]} if command[2:3] == ["plugin"] else {}
        self._logger = logger.bind(program=config.name, **resource)

    def get_execv_args(self) -> tuple[str, list[str]]:
        return ("", []) if self.role else super().get_execv_args()

    def spawn(self) -> Any:
        self.config.options.starting, poller = self, self.config.options.poller
        poller.has_spawned_at = poller.has_spawned_at or time.monotonic()
        return super().spawn()

    def change_state(self, new_state: int, expected: bool = True) -> Any:
        self.backoff = min(self.backoff, 9)  # A failed fork waits this many seconds, and one more.
        self.config.options.poller.hurry()
        return super().change_state(new_state, expected)

    def transition(self) -> None:
        now, poller = time.monotonic(), self.config.options.poller
        if self.state == ProcessStates.EXITED and now < self._not_before:
            return
        is_to_start = self.state == ProcessStates.EXITED or not self.laststart
        if is_to_start and poller.has_spawned_at and now > poller.has_spawned_at + _LONGEST_TURN:
            poller.hurry()  # Under a CPU limit, many starts in a row would leave probes unanswered.
        else:
            super().transition()

    def record_spawnerr(self, msg: str) -> None:
        super().record_spawnerr(msg)
        self._logger.error("cannot start a process; will keep trying", reason=msg)

    def _spawn_as_parent(self, pid: int) -> Any:
        self._started_at = time.monotonic()
        self._logger.info("process started", pid=pid)
        return super()._spawn_as_parent(pid)

    def finish(self, pid: int, sts: int) -> None:
        self.drain()
        for dispatcher in self.dispatchers.values():
            if isinstance(dispatcher, _ChildOutput):
                dispatcher.end_last_line()
        _, reason = options.decode_wait_status(sts)
        if self.killing:
            self._logger.info("process stopped", pid=pid, reason=reason)
        else:
            now = time.monotonic()
            delay = self._policy.delay_after(sts, lived=now - self._started_at, now=now)
            self._not_before = now + delay
            self.config.options.poller.hurry(delay)
            self._logger.log(
                "WARNING" if sts else "INFO",
                "process exited",
                pid=pid,
                reason=reason,
                respawn_in=round(delay, 3),
            )
        super().finish(pid, sts)


class _ProcessConfig(options.ProcessConfig):
    def make_process(self, group: Any = None) -> _Process:
        made = _Process(self)
        made.group = group
        return made

    def make_dispatchers(self, proc: _Process) -> tuple[dict[int, Any], dict[str, int]]:
        pipes = self.options.make_pipes(False)
        output = _ChildOutput(proc, events.ProcessCommunicationStdoutEvent, pipes["stdout"])
        stdin = dispatchers.PInputDispatcher(proc, "stdin", pipes["stdin"])
        return {pipes["stdout"]: output, pipes["stdin"]: stdin}, pipes


class _OwnMessages:
    """What matters in supervisord's own messages, `_Process` has already said with fields."""

    level = loggers.LevelsByName.INFO

    def emit(self, record: Any) -> None:
        text = record.asdict()["message"]
        is_grave = record.level >= loggers.LevelsByName.ERRO
        is_news = is_grave and not any(known in text for known in _NO_NEWS)
        logger.log("ERROR" if is_news else "DEBUG", text)

    def close(self) -> None:
        pass


class _Options(options.ServerOptions):
    starting: _Process

    def __init__(self, stdout: Stdout, chores: Chores) -> None:
        super().__init__()
        self.template = Template(chores.turn)
        self.chores = chores
        self.stdout = stdout
        self.poller = _Poller(self)
        self.first, self.test = True, False

    def usage(self, msg: str) -> None:
        raise UserError(f"supervisord cannot start: {msg}")

    def make_logger(self) -> None:
        self.logger = loggers.getLogger(loggers.LevelsByName.INFO)
        self.logger.addHandler(_OwnMessages())

    def processes_from_section(
        self, parser: Any, section: str, group_name: str, klass: Any = None
    ) -> Any:
        ours = _ProcessConfig if klass in (None, options.ProcessConfig) else klass
        return super().processes_from_section(parser, section, group_name, ours)

    def fork(self) -> int:
        """For one of our roles, supervisord sees only the parent's side of a fork."""
        starting = self.starting
        if starting.role is None:
            return int(super().fork())
        ends = starting.pipes["child_stdin"], starting.pipes["child_stdout"]
        return self.template.spawn(starting.role, *ends)


class _Doorbell:
    """A dispatcher that only wakes the loop: for a signal, or for room on stdout."""

    def __init__(self, *, wakes_to_write: Callable[[], bool], handle: Callable[[], object]) -> None:
        self.writable = wakes_to_write
        self.handle_read_event = self.handle_write_event = handle
        self.is_readable = False

    def readable(self) -> bool:
        return self.is_readable

    def handle_error(self) -> None:
        logger.exception("supervisord's loop failed to wake")


class _Supervisor(supervisord.Supervisor):
    def __init__(self, server_options: _Options) -> None:
        super().__init__(server_options)
        stdout = server_options.stdout
        self._signal_pipe = wakeups, _ = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signals = _Doorbell(wakes_to_write=lambda: False, handle=lambda: os.read(wakeups, 4096))
        signals.is_readable = True
        room = _Doorbell(wakes_to_write=lambda: bool(stdout.pending), handle=stdout.flush)
        self._doorbells = {wakeups: signals, stdout.descriptor: room}

    def run(self) -> None:
        signal.set_wakeup_fd(self._signal_pipe[1], warn_on_full_buffer=False)
        try:
            super().run()
        finally:
            signal.set_wakeup_fd(-1)
            for descriptor in self._signal_pipe:
                os.close(descriptor)

    def get_process_map(self) -> dict[int, Any]:
        self.options.poller.pipes = pipes = super().get_process_map()
        return {**pipes, **self._doorbells}

    def add_process_group(self, config: Any) -> Any:
        self.options.poller.hurry()
        return super().add_process_group(config)

    def handle_signal(self) -> None:
        received = self.options.signal_receiver._signals_recvd
        while received:  # supervisord takes one a turn.
            if received[0] != signal.SIGHUP:
                super().handle_signal()
            elif received.pop(0) and (group := self.process_groups.get(DISCOVERY)):
                group.processes[DISCOVERY].signal(signal.SIGHUP)
        if self.options.mood == SupervisorStates.RUNNING and not self.options.chores.turn():
            self.options.mood = SupervisorStates.SHUTDOWN
        self.options.poller.stays_brisk = self.options.chores.is_urgent
        if self.options.mood < SupervisorStates.RUNNING and not self.stopping:
            logger.info("stopping")
            self.options.poller.hurry()

    def ordered_stop_groups_phase_1(self) -> None:
        for group in self.process_groups.values():
            group.stop_all()


def run_supervisord(configuration: Path, stdout: Stdout, chores: Chores) -> None:
    """Returns after a shutdown."""
    while True:
        server_options = _Options(stdout, chores)
        server_options.realize(["--configuration", str(configuration)])
        with contextlib.closing(server_options.template), contextlib.suppress(ExitNow):
            _Supervisor(server_options).main()
        server_options.close_httpservers()
        if server_options.mood != SupervisorStates.RESTARTING:
            return
