"""`devherd completion SHELL`, and the answers to that shell's questions."""

import argparse
import contextlib
import os
from typing import cast

import argcomplete
from argcomplete.completers import BaseCompleter, FilesCompleter

from chassis.errors import UserError
from chassis.files import list_directory
from chassis.names import DISCOVERY, SUPERVISORD
from chassis.process.reports import read_report
from chassis.settings import Settings
from devherd.commands.asking import names_config
from devherd.keeper.supervisord import Supervisord


def main(settings: Settings, arguments: argparse.Namespace) -> int:
    print(argcomplete.shellcode(["devherd"], shell=arguments.shell))
    return 0


def complete(parser: argparse.ArgumentParser) -> None:
    """Answers the shell, and exits."""
    completer = cast(BaseCompleter, _choices)
    argcomplete.autocomplete(parser, always_complete_options=False, default_completer=completer)


def _choices(
    prefix: str, action: argparse.Action, parsed_args: argparse.Namespace, **_: object
) -> list[str]:
    if action.dest == "subsystem":
        return [*list_directory("/sys/class"), *list_directory("/sys/bus")]
    if action.dest != "name" or prefix.startswith(("/", ".")):
        return list(FilesCompleter()(prefix))
    if parsed_args.command in ("devices", "clear-fault"):
        return _devices()
    names = _devices() if parsed_args.command == "explain" else []
    with contextlib.suppress(UserError):
        parsed_args.device = None
        settings = Settings.resolve(vars(parsed_args))
        resources = _resources(settings, parsed_args)
        names += [*resources, *(each.rpartition("/")[2] for each in resources)]
        if parsed_args.command != "explain":
            programs = Supervisord(settings.runtime_dir).programs()
            names += [SUPERVISORD, *(each for each in programs if "_" not in each)]
    return names


def _resources(settings: Settings, arguments: argparse.Namespace) -> list[str]:
    """With the volumes. Without the service, they are those that the config names."""
    report = read_report(settings.runtime_dir, DISCOVERY).get("content")
    if report and not names_config(vars(arguments)):
        volumes = (each["name"] for each in report["volumes"] if arguments.command == "explain")
        return [*report["resources"], *volumes]
    from discovery.config.setup import read_setup
    from discovery.rules.ruleset import RuleSet

    rules = RuleSet.of(read_setup(vars(arguments)).loaded.config).rules
    return [rule.fixed_resource for rule in rules if rule.fixed_resource]


def _devices() -> list[str]:
    entries = (
        f"{folder}/{name}"
        for folder in ("/sys/dev/block", "/sys/dev/char", "/sys/class/net")
        for name in list_directory(folder)
    )
    return [os.path.basename(os.path.realpath(each)) for each in entries]
