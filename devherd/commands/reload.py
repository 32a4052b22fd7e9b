"""`devherd reload`: read the config again now, and say what changed."""

import argparse
import sys

from chassis.requests import ask_discovery
from chassis.settings import Settings
from chassis.text import printable
from devherd.commands.views.terminal import print_json
from devherd.keeper.supervisord import Supervisord


def main(settings: Settings, arguments: argparse.Namespace) -> int:
    Supervisord(settings.runtime_dir).call("getState")  # Says so if the service is not running.
    answer = ask_discovery(settings.runtime_dir, "reload")
    if arguments.json:
        print_json(answer)
    elif answer["errors"]:
        for line in (*answer["errors"], "Nothing has changed."):
            print(printable(line), file=sys.stderr)
    else:
        lines = [f"{how} {name}" for how in ("added", "changed", "removed") for name in answer[how]]
        lines += [f"{key} takes effect at the next start" for key in answer["needs_restart"]]
        print("\n".join(lines) or "The config is in force, and no resource has changed.")
    return 2 if answer["errors"] else 0
