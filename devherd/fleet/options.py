"""The plugin's command line, with the flags that it hands on to kubectl."""

import argparse
import contextlib
import math
import re
from typing import NoReturn

from chassis.errors import UsageError
from chassis.text import suggestion
from devherd import __version__

# kubectl gives a plugin its flags unread. These are from `kubectl options`.
_KUBECTL_SWITCHES = (
    "--disable-compression",
    "--insecure-skip-tls-verify",
    "--match-server-version",
    "--warnings-as-errors",
)
_KUBECTL_FLAGS = (
    *_KUBECTL_SWITCHES,
    *("--as", "--as-group", "--as-uid", "--as-user-extra", "--cache-dir", "--cluster"),
    *("--certificate-authority", "--client-certificate", "--client-key", "--context"),
    *("--kubeconfig", "--kuberc", "--log-flush-frequency", "--password", "--profile"),
    *("--profile-output", "--request-timeout", "--server", "--tls-server-name", "--token"),
    *("--user", "--username", "--v", "--vmodule"),
)
_SHORT = {"--server": ["-s"], "--v": ["-v"]}
_SHOWN = {"--context": "the kubeconfig context to use", "--kubeconfig": "the kubeconfig file"}

_COMMANDS = {
    "get": "list the devices that are offered, with their health and their pods",
    "why": "say why a pod is Pending or has no device",
    "status": "show whether each node is in sync with its kubelet, and what is wrong",
    "devices": "list the nodes' devices, with what a rule can match",
    "explain": "say why a resource or a device is offered, unhealthy or missing",
    "logs": "show the nodes' logs as one: readable on a terminal, JSON otherwise",
}
_EXAMPLES = """\
examples:
  kubectl devherd get                                 every device, and who has it
  kubectl devherd why db-0 --namespace shop           why is this pod Pending?
  kubectl devherd status --selector rack=7            are these nodes well?
  kubectl devherd devices ttyUSB0 --rule --node pi-1  a rule for that device, to paste
  kubectl devherd logs -f zigbee                      follow one resource on every node

kubectl's own flags, such as --context and --kubeconfig, go after `devherd`.
"""
_DEFAULT_TIMEOUT = 20.0
_DEFAULT_PARALLEL = 32
_DEFAULT_TAIL = 1000
_LONGEST_TIMEOUT = 86_400


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def parse(words: list[str]) -> argparse.Namespace:
    # argparse would take the next word for the value of a switch.
    words = [f"{word}=true" if word in _KUBECTL_SWITCHES else word for word in words]
    if words and not words[0].startswith("-") and words[0] not in _COMMANDS:
        meant = suggestion(words[0], _COMMANDS)
        advice = f"did you mean '{meant}'?" if meant else f"there are {', '.join(_COMMANDS)}"
        raise UsageError(f"there is no command '{words[0]}'; {advice}")
    arguments = make_parser().parse_args(words or ["--help"])
    arguments.namespace = vars(arguments).get("namespace")
    if arguments.command != "why":
        arguments.devherd_namespace = arguments.devherd_namespace or arguments.namespace
    return arguments


def kubectl_flags(arguments: argparse.Namespace) -> list[str]:
    given = vars(arguments)
    return [f"{flag}={value}" for flag in _KUBECTL_FLAGS for value in given.get(flag, ())]


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="kubectl devherd",
        description="Ask devherd on every node.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"kubectl-devherd {__version__}")
    _add_kubectl_flags(parser, "for `why` the pod's namespace; otherwise devherd's")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    commands: dict[str, argparse.ArgumentParser] = {
        name: subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for name, summary in _COMMANDS.items()
    }
    _add_own_options(commands)
    formats = {"logs": ("text", "json"), "why": ("wide", "json"), "explain": ("json",)}
    for name, command in commands.items():
        command.add_argument("-o", "--output", choices=formats.get(name, ("wide", "json")))
        command.add_argument(
            "--json", dest="output", action="store_const", const="json", help="-o json"
        )
        _add_choice_of_nodes(command)
        whose = "the pod's namespace" if name == "why" else "the same as --devherd-namespace"
        _add_kubectl_flags(command, whose)
    return parser


def _add_own_options(commands: dict[str, argparse.ArgumentParser]) -> None:
    resource = "a resource, with or without its domain"
    device = "a node, a link or a kernel name, such as /dev/ttyUSB0 or eth0"
    for command, metavar, count, meaning in (
        ("get", "RESOURCE", "?", resource),
        ("why", "POD", None, "NAME, pod/NAME or NAMESPACE/NAME"),
        ("devices", "DEVICE", "?", device),
        ("explain", "NAME", None, f"a resource, a volume, or {device}"),
        ("logs", "NAME", "?", f"{resource}, or a process such as discovery"),
    ):
        commands[command].add_argument(
            "name", metavar=metavar, nargs=count, type=_name, help=meaning
        )
    devices, logs = commands["devices"], commands["logs"]
    devices.add_argument("--subsystem", help="only these, such as tty or block")
    devices.add_argument("--rule", action="store_true", help="print a rule for DEVICE")
    logs.add_argument("-f", "--follow", action="store_true", help="wait for more")
    logs.add_argument("-p", "--previous", action="store_true", help="of the container that ended")
    logs.add_argument("--since", metavar="DURATION", help="only newer lines, such as 10m")
    logs.add_argument(
        "--tail",
        metavar="LINES",
        type=int,
        default=_DEFAULT_TAIL,
        help="to read from each log, or -1 for all; default %(default)s",
    )


def _add_choice_of_nodes(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("which nodes to ask, and how")
    group.add_argument(
        "--node",
        action="extend",
        type=lambda text: [_name(each) for each in text.split(",")],
        default=[],
        help="only this node; may be repeated",
    )
    group.add_argument("-l", "--selector", help="only nodes with these labels, such as rack=7")
    group.add_argument("--release", help="only this Helm release of devherd")
    group.add_argument(
        "--devherd-namespace", metavar="NAMESPACE", help="where devherd runs; by default any"
    )
    group.add_argument(
        "--timeout",
        metavar="DURATION",
        type=_seconds,
        default=_DEFAULT_TIMEOUT,
        help="for each node; default %(default)gs",
    )
    group.add_argument(
        "--parallel",
        metavar="COUNT",
        type=_count,
        default=_DEFAULT_PARALLEL,
        help="nodes to ask at once; default %(default)s",
    )


def _add_kubectl_flags(parser: argparse.ArgumentParser, namespace_help: str) -> None:
    """They have no defaults, which would overwrite what was given before the command."""
    group = parser.add_argument_group("kubectl's flags (see `kubectl options` for the rest)")
    group.add_argument("-n", "--namespace", default=argparse.SUPPRESS, help=namespace_help)
    for flag in _KUBECTL_FLAGS:
        group.add_argument(
            *_SHORT.get(flag, ()),
            flag,
            dest=flag,
            metavar=flag[2:].upper(),
            action="append",
            default=argparse.SUPPRESS,
            help=_SHOWN.get(flag, argparse.SUPPRESS),
        )


def _name(text: str) -> str:
    if not text or text.startswith("-"):
        raise argparse.ArgumentTypeError(f"'{text}' is not a name")
    return text


def _seconds(text: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)(ms|s|m|)", text)
    seconds = float(found[1]) * {"ms": 0.001, "m": 60}.get(found[2], 1) if found else math.nan
    if not 0 < seconds <= _LONGEST_TIMEOUT:
        raise argparse.ArgumentTypeError(f"'{text}' is not a duration such as 20s or 2m")
    return seconds


def _count(text: str) -> int:
    with contextlib.suppress(ValueError):
        if int(text) > 0:
            return int(text)
    raise argparse.ArgumentTypeError(f"'{text}' is not a number from 1 up")
