"""`kubectl_complete-devherd`, which kubectl's own shell completion runs for this plugin.

kubectl passes the words so far, and reads one candidate a line and then a directive.
"""

import argparse
import contextlib
import io
import os
import shlex
import sys
from typing import Any

import argcomplete

from chassis.errors import UserError
from devherd.fleet.diagnosis.demands import is_extended
from devherd.fleet.kubectl import Kubectl
from devherd.fleet.options import kubectl_flags, make_parser

_NO_FILE_NAMES, _FILE_NAMES = ":4", ":0"
_PATIENCE = 5.0


def main() -> int:
    words = sys.argv[1:] or [""]
    if words[-2:-1] == ["--kubeconfig"]:
        print(_FILE_NAMES)
        return 0
    line = shlex.join(["kubectl-devherd", *words]).removesuffix("''")
    # argcomplete takes its question from the environment. For fish, it quotes nothing.
    os.environ.update(
        _ARGCOMPLETE="1",
        _ARGCOMPLETE_SHELL="fish",
        _ARGCOMPLETE_IFS="\n",
        _ARGCOMPLETE_DFS="\t",
        COMP_LINE=line,
        COMP_POINT=str(len(line)),
    )
    found = io.StringIO()
    argcomplete.autocomplete(
        make_parser(),
        always_complete_options=False,
        exit_method=lambda *_: None,
        output_stream=found,
        append_space=False,
        default_completer=_names,  # type: ignore[arg-type]
    )
    flag = "".join(words[-1].partition("=")[:2]) if "=" in words[-1] else ""  # The shell keeps it.
    candidates = (each.removeprefix(flag) for each in found.getvalue().split("\n") if each)
    print(*candidates, _NO_FILE_NAMES, sep="\n")
    return 0


def _names(*, action: argparse.Action, parsed_args: argparse.Namespace, **_: Any) -> list[str]:
    with contextlib.suppress(UserError):
        kubectl = Kubectl(kubectl_flags(parsed_args), _PATIENCE)

        def listed(kind: str, *options: str) -> list[str]:
            names = kubectl.read("get", kind, "--output=name", *options).split()
            return [each.partition("/")[2] for each in names]

        if action.dest == "--context":
            return kubectl.read("config", "get-contexts", "--output=name").split()
        if action.dest == "node":
            return listed("nodes")
        if action.dest in ("namespace", "devherd_namespace"):
            return listed("namespaces")
        if action.metavar == "POD":
            return listed("pods", f"--namespace={vars(parsed_args).get('namespace') or ''}")
        if action.metavar in ("RESOURCE", "NAME"):
            template = "{{range .items}}{{range $k, $_ := .status.capacity}}{{$k}} {{end}}{{end}}"
            names = kubectl.read("get", "nodes", f"--output=go-template={template}").split()
            return sorted(set(filter(is_extended, names)))
    return []
