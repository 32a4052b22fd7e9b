"""The command line. A command's module is imported only when it is chosen."""

import argparse
import contextlib
import gc
import importlib
import io
import os
import signal
import sys
from typing import NoReturn

from chassis.errors import UsageError, UserError
from chassis.settings import DEFAULTS, LOG_LEVELS, SEPARATOR, Settings, variable_of
from chassis.text import from_device, printable, suggestion
from devherd import __version__
from devherd.commands.borrowed_flags import with_command
from devherd.commands.room import go_first_if_memory_runs_out, room_to_load
from plugins.dra import API_VERSIONS

# Imports make many objects and little garbage. The service's processes set their own.
_LAZY_COLLECTION = 100_000

_EXAMPLES = """\
examples:
  devherd demo                        see it work here, without root or a cluster
  devherd devices ttyUSB0 --rule      a rule for that device, to paste
  devherd check --config config.yaml  what would this node offer?
  devherd run --config config.yaml    the service
  devherd status                      is every resource in sync with the kubelet?
  devherd explain zigbee              why is it at zero?
  devherd logs -f example.com/zigbee  follow one plugin
  devherd restart example.com/zigbee  replace that plugin's process and no other

Options without a command mean `run`.
Each option is also a variable: --runtime-dir is DEVHERD_RUNTIME_DIR.
"""

_OPTIONS = {
    "config": (
        "SOURCE",
        "PATH, file:PATH, env:VARIABLE or stdin; by default /etc/devherd/config.yaml",
    ),
    "device": ("YAML", "a device as generic-device-plugin takes it; may be repeated"),
    "domain": ("DOMAIN", "overrides the config's domain"),
    "resource_prefix": ("DOMAIN", "for the entries of resourceList that name none"),
    "use_cdi": ("BOOL", "overrides the config's cdi; alone, it means true"),
    "allow_host_use": ("BOOL", "offer what the host uses; alone, it means true"),
    "plugin_directory": ("DIR", "where the kubelet has its kubelet.sock"),
    "kubelet_root": ("DIR", "the kubelet's --root-dir, which holds pod-resources/"),
    "runtime_dir": ("DIR", "sockets, reports and logs of the running service"),
    "state_dir": ("DIR", "what is remembered through a reboot"),
    "listen": ("[HOST]:PORT", "for /healthz, /readyz and /metrics"),
    "isolation": ("MODE", "resource: a plugin process for each; shared: one for all"),
    "log_level": ("LEVEL", ", ".join(LOG_LEVELS)),
    "node_name": ("NAME", "this Node's name; by default the host name"),
    "kubeconfig": ("FILE", "for the API server; by default the pod's service account"),
    "cluster": ("BOOL", "Events, stale pods and volumes; on if either of those two is given"),
    "instance": ("NAME", "marks our volumes, where two devherds share a node"),
    "features_file": ("FILE", "write labels for what is present, for node-feature-discovery"),
    "cdi_dir": ("DIR", "where the container runtime reads CDI files"),
    "device_info_dir": ("DIR", "where Multus reads about network devices"),
    "container_logs": ("DIR", "the kubelet's links to logs, which tell when containers started"),
}

# What each command does, and the options that matter to it. It accepts the others too.
_COMMANDS = {
    "run": ("run the service", tuple(_OPTIONS)),
    "demo": ("show the real process tree at work, against a stand-in kubelet", ()),
    "check": (
        "validate a config and show what this node would offer",
        (
            "config",
            "device",
            "domain",
            "resource_prefix",
            "allow_host_use",
            "isolation",
            "plugin_directory",
            "kubelet_root",
        ),
    ),
    "devices": ("list this node's devices, with what a rule can match", ("config",)),
    "explain": ("say why a resource or a device is offered, unhealthy or missing", ("config",)),
    "status": ("show each resource's health, and whether the kubelet knows", ("runtime_dir",)),
    "logs": ("show the log: readable on a terminal, JSON otherwise", ("runtime_dir",)),
    "restart": ("replace one process, leaving the others alone", ("runtime_dir",)),
    "reload": ("read the config again now, and say what changed", ("runtime_dir",)),
    "clear-fault": ("offer a GPU again once its fault is mended", ("runtime_dir", "state_dir")),
    "device-classes": (
        "print the DeviceClasses for a config's DRA resources",
        ("config", "domain"),
    ),
    "storage-classes": (
        "print the StorageClasses for a config's volumes",
        ("config", "domain"),
    ),
    "schema": ("print the config's JSON Schema, for editors", ()),
    "completion": ("print what makes a shell complete devherd's commands and names", ()),
}
_SWITCHES = ("--allow-host-use", "--use-cdi")
# These load much code of their own. The others ask the service.
_LARGE = ("check", "demo", "device-classes", "storage-classes", "schema")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="devherd",
        description="Offer a node's devices to pods, always in sync with the kubelet.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    version = f"devherd {__version__}"
    parser.add_argument("--version", action="version", version=version)
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    commands = {}
    for name, (summary, shown) in _COMMANDS.items():
        commands[name] = subparsers.add_parser(
            name, help=summary, description=summary, allow_abbrev=False
        )
        for option, (metavar, meaning) in _OPTIONS.items():
            default = f"; default {DEFAULTS[option]}" if DEFAULTS[option] else ""
            explained = f"{meaning} (${variable_of(option)}{default})"
            commands[name].add_argument(
                f"--{option.replace('_', '-')}",
                metavar=metavar,
                action="append" if option == "device" else "store",
                help=explained if option in shown else argparse.SUPPRESS,
            )
    for name in ("check", "devices", "explain", "status", "logs", "reload"):
        commands[name].add_argument("--json", action="store_true", help="print JSON")
    commands["run"].add_argument("--version", action="version", version=version)
    commands["check"].add_argument(
        "--against-kubelet",
        action="store_true",
        help="compare with what the kubelet has now; exit 1 if a swap would change anything",
    )
    commands["check"].add_argument(
        "--strict", action="store_true", help="exit 1 on a warning, or a rule that matches nothing"
    )
    device_help = "a node, a link or a kernel name, such as /dev/ttyUSB0 or eth0"
    commands["devices"].add_argument("name", metavar="DEVICE", nargs="?", help=device_help)
    commands["devices"].add_argument("--subsystem", help="only these, such as tty or block")
    commands["devices"].add_argument("--rule", action="store_true", help="print a rule for DEVICE")
    commands["explain"].add_argument(
        "name", metavar="NAME", help=f"a resource, a volume, or {device_help}"
    )
    modes = commands["status"].add_mutually_exclusive_group()
    modes.add_argument("--watch", action="store_true", help="keep it up to date")
    modes.add_argument(
        "--started",
        action="store_true",
        help="for a startup probe: also exit 0 once this instance has the HTTP port",
    )
    name_help = "a resource, with or without its domain, or a process such as discovery"
    commands["restart"].add_argument("name", metavar="NAME", help=name_help)
    commands["logs"].add_argument("name", metavar="NAME", nargs="?", help=name_help)
    commands["logs"].add_argument("-f", "--follow", action="store_true", help="wait for more")
    gpu_help = "a UUID, a node such as nvidia0, an index or a PCI address; by default all"
    commands["clear-fault"].add_argument("name", metavar="GPU", nargs="?", help=gpu_help)
    commands["device-classes"].add_argument(
        "--api-version",
        choices=API_VERSIONS,
        default=API_VERSIONS[0],
        help="of resource.k8s.io: v1 from Kubernetes 1.34, v1beta2 for 1.33, v1beta1 for 1.32",
    )
    commands["completion"].add_argument("shell", choices=("bash", "zsh", "fish"))
    return parser


def _with_switch_values(words: list[str]) -> list[str]:
    """argparse would take the next word for the value of a switch that stands alone."""
    return [
        f"{word}=true" if word in _SWITCHES and after not in ("true", "false") else word
        for word, after in zip(words, [*words[1:], ""], strict=True)
    ]


def _dispatch(words: list[str]) -> int:
    if "_ARGCOMPLETE" in os.environ:  # A shell asks.
        importlib.import_module("devherd.commands.completion").complete(_parser())
    if words[:1] == ["process"]:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})  # until the role can handle it
        from devherd.launcher.roles import run_under_plain_supervisord

        return run_under_plain_supervisord(words[1:])
    words = _with_switch_values(with_command(words))
    if words[0] == "run":  # Before the slow imports. The config has yet to be read anyway.
        signal.signal(signal.SIGHUP, lambda *_: None)
    if garbled := [word for word in words if from_device(word) != word]:
        raise UsageError(f"an argument is not UTF-8: {from_device(garbled[0])}")
    if not words[0].startswith("-") and words[0] not in _COMMANDS:
        meant = suggestion(words[0], _COMMANDS)
        advice = f"did you mean '{meant}'?" if meant else "see `devherd --help`"
        raise UsageError(f"there is no command '{words[0]}'; {advice}")
    arguments = _parser().parse_args(words)
    if vars(arguments).get("name") == "":
        raise UsageError("the name is empty")
    arguments.device = SEPARATOR.join(arguments.device or ())
    settings = Settings.resolve(vars(arguments))
    if arguments.command not in ("run", "demo"):
        go_first_if_memory_runs_out()
    is_large = arguments.command in _LARGE
    with room_to_load(settings.runtime_dir) if is_large else contextlib.nullcontext():
        command = importlib.import_module(f"devherd.commands.{arguments.command.replace('-', '_')}")
    exit_code: int = command.main(settings, arguments)
    sys.stdout.flush()
    return exit_code


def main() -> int:
    gc.set_threshold(_LAZY_COLLECTION)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may not be UTF-8.
    try:
        return _dispatch(sys.argv[1:])
    except UserError as error:
        for line in error.lines:
            print(printable(line), file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # As under `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
    finally:
        gc.freeze()  # Or Python would take every object apart before it exits.
