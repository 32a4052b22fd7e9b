"""`devherd demo`: the real process tree on this machine's devices, against a stand-in kubelet."""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from chassis.errors import UserError
from chassis.names import process_name
from chassis.settings import RuntimeDirectory, Settings
from devherd.commands.views.terminal import BOLD, DIM, print_line
from devherd.demo.kubelet import Rejected, StandInKubelet
from devherd.keeper.status import collect_status
from devherd.keeper.supervisord import Supervisord

_ZERO, _RANDOM, _HOTPLUG = _RESOURCES = [
    f"demo.example/{name}" for name in ("zero", "random", "hotplug")
]
_CONFIG = """\
domain: demo.example
resources:
  - {{name: zero, match: {{path: /dev/zero}}, shares: 4}}
  - {{name: random, match: {{path: /dev/*random}}, permissions: r}}
  - {{name: hotplug, match: {{path: {folder}/dev/*}}}}
"""
_PATIENCE = 30.0


def main(settings: Settings, arguments: argparse.Namespace) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that we clean up.
    # Socket paths are short, and $TMPDIR need not be.
    parent = "/tmp" if os.access("/tmp", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="devherd-demo-", dir=parent) as folder:
        demo = _Demo(Path(folder))
        with demo.running():
            demo.register()
            demo.allocate()
            demo.plug_and_unplug()
            demo.restart_kubelet()
            demo.kill_plugin()
            demo.show_status()
            demo.stop()
    print("\nEverything is cleaned up. Next: write a config and try `devherd check --config FILE`.")
    return 0


class _Demo:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._kubelet = StandInKubelet(folder / "kubelet")
        self._runtime = RuntimeDirectory(folder / "run")
        self._log = folder / "log"
        self._steps = 0
        config = folder / "config.yaml"
        config.write_text(_CONFIG.format(folder=folder))
        settings = Settings(
            config=str(config),
            plugin_directory=self._kubelet.plugin_directory,
            kubelet_root=self._kubelet.root,
            runtime_dir=self._runtime,
            state_dir=folder / "state",
            listen="127.0.0.1:0",
            log_level="info",
        )
        self._environment = {**os.environ, **settings.as_environment()}

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self._step("Start devherd and a stand-in kubelet, with this config")
        for line in _CONFIG.format(folder=self._folder).splitlines():
            print_line(line.strip(), DIM, indent=3 + len(line) - len(line.lstrip()))
        self._kubelet.start()
        self._started = time.monotonic()
        with self._log.open("wb") as log:
            self._service = subprocess.Popen(
                _devherd("run"),
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            yield
        except Rejected as rejection:
            raise UserError(f"the demo's pod was rejected: {rejection}") from rejection
        finally:
            self._service.terminate()
            self._service.wait()
            self._kubelet.stop()

    def register(self) -> None:
        took = self._time(self._all_listed, self._started)
        for resource in _RESOURCES:
            ids = ", ".join(self._kubelet.manager.healthy(resource)) or "no device yet"
            self._say(f"registered {resource}: {ids}")
        self._say(f"the kubelet had all three lists {took} after the start")

    def allocate(self) -> None:
        self._step(f"A pod asks for one {_ZERO}")
        since = time.monotonic()
        pod = self._kubelet.admit("reader", _ZERO)
        took = _elapsed(since)
        node = pod.answer.devices[0]
        self._say(f"allocated '{pod.ids[0]}' in {took}: {node.host_path} ({node.permissions})")
        with open(node.host_path, "rb") as device:
            self._say(f"read 4 bytes from it: {device.read(4).hex(' ')}")

    def plug_and_unplug(self) -> None:
        self._step("A device appears (a link to /dev/null, as we need no root), and goes")
        link = self._folder / "dev" / "stick"
        link.parent.mkdir()
        since = time.monotonic()
        link.symlink_to("/dev/null")
        self._say(f"Healthy at the kubelet after {self._time(self._has_hotplug, since)}")
        since = time.monotonic()
        link.unlink()
        self._say(f"Unhealthy after {self._time(lambda: not self._has_hotplug(), since)}")

    def restart_kubelet(self) -> None:
        self._step("The kubelet restarts, and deletes every plugin's socket")
        self._kubelet.stop()
        since = time.monotonic()
        self._kubelet.start()
        self._say(f"all three registered again after {self._time(self._all_listed, since)}")

    def kill_plugin(self) -> None:
        pid = self._pid_of(_ZERO)
        self._step(f"The plugin for {_ZERO} (pid {pid}) is killed with SIGKILL")
        manager = self._kubelet.manager
        before = {resource: manager.connection(resource) for resource in _RESOURCES}
        since = time.monotonic()
        os.kill(pid, signal.SIGKILL)
        took = self._time(
            lambda: manager.connection(_ZERO) is not before[_ZERO] and self._all_listed(), since
        )
        self._say(f"respawned as pid {self._pid_of(_ZERO)} and listed again after {took}")
        kept = sum(manager.connection(name) is before[name] for name in (_RANDOM, _HOTPLUG))
        self._say(f"{kept} of the 2 other plugins kept their stream")
        self._say(f"a second pod gets '{self._kubelet.admit('second-reader', _ZERO).ids[0]}'")

    def show_status(self) -> None:
        self._step("devherd status")

        def shows_both_pods() -> bool:
            status = collect_status(self._runtime)
            return status.ready and sum(len(each.holders) for each in status.resources) == 2

        deadline = time.monotonic() + _PATIENCE
        while not shows_both_pods() and time.monotonic() < deadline:
            time.sleep(0.1)
        sys.stdout.flush()
        subprocess.run(_devherd("status"), env=self._environment, check=False)

    def stop(self) -> None:
        self._step("SIGTERM")
        since = time.monotonic()
        self._service.terminate()
        code = self._service.wait()
        self._say(f"exit code {code} after {_elapsed(since)}")
        if code:
            raise self._failure()

    def _all_listed(self) -> bool:
        connections = map(self._kubelet.manager.connection, _RESOURCES)
        return all(connection and connection.lists for connection in connections)

    def _has_hotplug(self) -> bool:
        return bool(self._kubelet.manager.healthy(_HOTPLUG))

    def _pid_of(self, resource: str) -> int:
        return Supervisord(self._runtime).programs()[process_name(resource)].pid

    def _time(self, condition: Callable[[], bool], since: float) -> str:
        while not self._kubelet.wait_for(condition, timeout=0.2):
            if self._service.poll() is not None or time.monotonic() > since + _PATIENCE:
                raise self._failure()
        return _elapsed(since)

    def _failure(self) -> UserError:
        sys.stderr.writelines(self._log.read_text().splitlines(keepends=True)[-10:])
        return UserError("the demo failed; the service's last log lines are above")

    def _step(self, title: str) -> None:
        self._steps += 1
        print(end="\n" if self._steps > 1 else "")
        print_line(f"{self._steps}. {title}", BOLD)

    def _say(self, text: str) -> None:
        print_line(text, indent=3)
        sys.stdout.flush()


def _devherd(command: str) -> list[str]:
    # -P: nothing is imported from the working directory.
    return [sys.executable, "-P", "-m", "devherd", command]


def _elapsed(since: float) -> str:
    milliseconds = (time.monotonic() - since) * 1000
    return f"{milliseconds:.1f} ms" if milliseconds < 10 else f"{milliseconds:.0f} ms"
