"""The `kubectl-devherd` program, which kubectl runs for `kubectl devherd`."""

import contextlib
import io
import os
import signal
import sys

from chassis.errors import UserError
from chassis.text import printable
from devherd.fleet.commands import devices, explain, get, logs, status, why
from devherd.fleet.kubectl import Kubectl
from devherd.fleet.options import kubectl_flags, parse

_COMMANDS = {
    "get": get.main,
    "why": why.main,
    "status": status.main,
    "devices": devices.main,
    "explain": explain.main,
    "logs": logs.main,
}


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may not be UTF-8.
    if os.name == "nt" and not os.environ.keys() & {"WT_SESSION", "TERM"}:
        os.environ.setdefault("NO_COLOR", "1")  # The old console would print the codes.
    # Leave in good order, so that no kubectl outlives us.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        arguments = parse(sys.argv[1:])
        with contextlib.closing(Kubectl(kubectl_flags(arguments), arguments.timeout)) as kubectl:
            exit_code = _COMMANDS[arguments.command](kubectl, arguments)
        sys.stdout.flush()
    except UserError as error:
        print(printable(f"kubectl devherd: {error}"), file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # As under `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
    return exit_code
