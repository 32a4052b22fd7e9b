"""`devherd run`: check the config, then become supervisord."""

import argparse
import contextlib
import os
import signal
import sys

from chassis.errors import UsageError, UserError
from chassis.names import SUPERVISORD
from chassis.process.cgroup import memory_limit_mib
from chassis.process.huge_pages import refuse_huge_pages
from chassis.process.log_records import json_line
from chassis.process.memory import DRA_DRIVER, Budget
from chassis.settings import Given, Settings
from discovery.config.document import value_of
from discovery.config.last_good import read_last_good, refuse_if_emptied
from discovery.config.problems import ConfigError
from discovery.config.source import ConfigText, file_of, find_config, read_config
from discovery.kinds.table import adapted, least_needed

# Kubernetes shows this file in the pod's status.
_TERMINATION_LOG = "/dev/termination-log"


def main(settings: Settings, arguments: argparse.Namespace) -> int:
    # Before the slow imports: PID 1 ignores a signal that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    refuse_huge_pages()
    try:
        return _run(settings, vars(arguments))
    except UserError as error:
        with (
            contextlib.suppress(OSError),
            open(os.open(_TERMINATION_LOG, os.O_WRONLY), "wb") as log,
        ):
            log.write("\n".join(error.lines).encode(errors="backslashreplace"))
        if sys.stderr.isatty():
            raise
        for line in error.lines:  # Whatever collects our output expects JSON.
            sys.stderr.buffer.write(json_line("error", SUPERVISORD, line, {}))
        return error.exit_code


def _run(settings: Settings, flags: Given) -> int:
    source = find_config(settings)
    file = file_of(source)
    kept = read_last_good(settings.state_dir, file) if file else None
    try:
        text = read_config(source)
        refuse_if_emptied(text, kept)
        return _start(flags, source, text)
    except UsageError:
        if kept is not None:  # Discovery will say what is wrong with the file.
            with contextlib.suppress(UsageError):
                return _start(flags, source, kept)
        raise


def _start(flags: Given, source: str, text: ConfigText) -> int:
    # Under a small limit, the imports below would already be killed, with no word of why.
    _check_memory(text, Settings.resolve(flags), flags)
    from devherd.launcher.start import launch
    from discovery.config.setup import setup_from

    return launch(setup_from(flags, source, text))


def _check_memory(text: ConfigText, settings: Settings, flags: Given) -> None:
    try:
        document = adapted(text, settings)
    except ConfigError:  # It is shown in full, once we know that there is room to.
        document = adapted(ConfigText(text.name, ""), None)
    plugins, helpers, is_open = least_needed(document)
    if (isolation := value_of(document, "isolation")) and str(isolation.data).lower() == "shared":
        settings = Settings.resolve(flags, {"isolation": "shared"})
    budget = Budget(memory_limit_mib(), settings.is_shared, helpers)
    if not budget.fits(plugins := max(plugins, int(DRA_DRIVER not in helpers))):
        more = "; `devherd check` also counts what this node's hardware adds" * is_open
        raise UserError(budget.shortfall(plugins) + more)
