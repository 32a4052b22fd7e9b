"""`devherd restart NAME`: replace exactly one process, or one cycle in the shared process."""

import argparse
import time
from pathlib import Path
from typing import Any

from chassis.errors import UserError
from chassis.names import DISCOVERY, PLUGINS, process_name
from chassis.process.reports import read_report
from chassis.settings import RuntimeDirectory, Settings
from devherd.commands.targets import find_target
from devherd.keeper.supervisord import Supervisord

_KILL_AFTER = 1.0
_GIVE_UP_AFTER = 15.0
_LOOK_EVERY = 0.01


def main(settings: Settings, arguments: argparse.Namespace) -> int:
    supervisord = Supervisord(settings.runtime_dir)
    programs = supervisord.programs()
    target = find_target(arguments.name, settings.runtime_dir, list(programs))
    if target.process not in programs:
        raise UserError(f"{target.resource} has no process yet; see `devherd logs keeper`")
    old_pid = programs[target.process].pid
    if target.process == PLUGINS and target.resource:
        _register_again(settings.runtime_dir, target.resource)
        print(f"restarted {target.resource}: registered again, in the shared process {old_pid}")
        return 0
    new_pid = _replace(supervisord, target.process, old_pid)
    print(f"restarted {target.resource or target.process}: pid {old_pid or '-'} -> {new_pid}")
    return 0


def _register_again(runtime: RuntimeDirectory, resource: str) -> None:
    """A plugin that loses its socket ends its cycle and starts another, which is all we want."""

    def plugin() -> dict[str, Any]:
        content: dict[str, Any] = read_report(runtime, process_name(resource)).get("content", {})
        return content

    before = plugin()
    directory = Path(read_report(runtime, DISCOVERY)["content"]["plugin_directory"])
    try:
        (directory / (before.get("endpoint") or "none")).unlink()
    except FileNotFoundError:
        reason = before.get("out_of_sync") or "it is not started"
        raise UserError(f"{resource} has no registration to restart: {reason}") from None
    deadline = time.monotonic() + _GIVE_UP_AFTER
    while (now := plugin()).get("registrations") == before["registrations"]:
        if time.monotonic() > deadline:
            raise UserError(f"{resource} has not registered again: {now['out_of_sync']}")
        time.sleep(_LOOK_EVERY)


def _replace(supervisord: Supervisord, name: str, old_pid: int) -> int:
    """By a signal, not stop and start: if we are interrupted, nothing is left stopped."""
    started = time.monotonic()
    signals = [("TERM", 0.0), ("KILL", _KILL_AFTER)]
    while (waited := time.monotonic() - started) < _GIVE_UP_AFTER:
        pid: int = supervisord.call("getProcessInfo", name)["pid"]
        if pid and pid != old_pid:
            return pid
        if not pid:  # It was stopped by hand, or is backing off.
            supervisord.call("startProcess", name, False, ignoring=("ALREADY_STARTED",))
        elif signals and waited >= signals[0][1]:
            supervisord.call("signalProcess", name, signals.pop(0)[0], ignoring=("NOT_RUNNING",))
        time.sleep(_LOOK_EVERY)
    raise UserError(f"{name} has not come back; see `devherd logs {name}`")
