"""`devherd run`: check the config, then become supervisord."""

import argparse
import signal
import sys

from chassis.errors import UserError
from chassis.logs import json_line
from chassis.names import SUPERVISORD
from chassis.settings import Settings


def main(settings: Settings, arguments: argparse.Namespace) -> int:
    # Before the slow imports: PID 1 ignores a signal that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    from devherd.launcher.start import launch
    from discovery.config.loading import load_config
    from discovery.config.source import read_config
    from plugins.device.directory import room_for_names

    try:
        text = read_config(settings.config)
        loaded = load_config(text)
        room_for_names(settings.plugin_directory)
        return launch(settings, text, loaded)
    except UserError as error:
        if sys.stderr.isatty():
            raise
        for line in error.lines:  # Whatever collects our output expects JSON.
            sys.stderr.buffer.write(json_line("error", SUPERVISORD, line, {}))
        return error.exit_code
