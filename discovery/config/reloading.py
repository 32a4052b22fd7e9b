"""The config in force, and noticing that its file has changed."""

import contextlib
import fcntl
import os
import signal
from collections import Counter
from dataclasses import replace

from loguru import logger

from chassis.errors import UsageError
from chassis.files import write_atomically
from chassis.settings import Settings
from discovery.config.last_good import LastGood, read_last_good, refuse_if_emptied
from discovery.config.loading import load_config
from discovery.config.schema import Config
from discovery.config.source import (
    DEFAULT_PATHS,
    ConfigText,
    awaits_file,
    file_of,
    find_config,
    read_config,
)

# These are settled before any child starts.
_NEED_A_RESTART = ("isolation", "listen", "health_check_port", "log_level", "plugin_directory")
_STILL_WRITTEN = "the file is still being written"


class ConfigInForce:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        saved = str(settings.runtime_dir.saved_config)
        self._file = None if settings.config == saved else file_of(settings.config)
        self._read = self._seen = self._signature()
        self.errors: list[str] = []  # of the file as it is now
        self.started_on_last_good = False
        self.reloads: Counter[str] = Counter()  # by result
        former = self._former()
        try:
            text = read_config(settings.config)
            if self._file or awaits_file(settings):
                refuse_if_emptied(text, former)
            loaded = load_config(text, settings)
        except UsageError as error:
            if former is None:
                raise
            loaded = load_config(former, settings)
            self.errors, self.started_on_last_good = error.lines, True
        self.text, self.config = loaded.text, loaded.config
        self._at_start = self.config
        self.last_good = LastGood(settings.state_dir)

    @property
    def awaiting_restart(self) -> list[str]:
        """The keys that have changed, but take effect only at the next start."""
        fields = type(self.config).model_fields
        return [
            fields[key].alias or key
            for key in _NEED_A_RESTART
            if getattr(self.config, key) != getattr(self._at_start, key)
        ]

    def file_has_changed(self) -> bool:
        """Call it now and then. True once a change has stood for one interval and is finished.

        Looking at the file through its links also sees a ConfigMap's swap of directories.
        """
        self._look_for_file()
        before, self._seen = self._seen, self._signature()
        return self._seen == before != self._read and not self._is_being_written()

    def reload(self) -> Config | None:
        """The new config, or None if the file is bad and `errors` says why."""
        self._look_for_file()
        if awaits_file(self._settings):
            raise UsageError(f"there is no config to load; write one to {DEFAULT_PATHS[0]}")
        if self._file is None:
            raise UsageError(
                "the config came from stdin, a variable or flags; restart to change it"
            )
        try:
            if self._is_being_written():
                raise UsageError(f"{self._file}: {_STILL_WRITTEN}")
            self._read = self._signature()
            text = read_config(self._settings.config)
            refuse_if_emptied(text, self.text)
            loaded = load_config(text, self._settings)
        except UsageError as error:
            self.errors = error.lines
            self.reloads["refused"] += 1
            return None
        for warning in loaded.warnings:
            logger.warning(warning.summary, detail=warning)
        self.text, self.config = loaded.text, loaded.config
        self.errors, self.started_on_last_good = [], False
        self.reloads["ok"] += 1
        return self.config

    def keep_copies(self) -> None:
        """For a respawned discovery, and for the next start."""
        if self._file is None or self.errors:
            return
        self.last_good.becomes(self._file, self.text)
        try:
            write_atomically(self._settings.runtime_dir.saved_config, self.text.text.encode())
        except OSError as error:
            logger.warning("cannot keep a copy of the config", reason=error)

    def _look_for_file(self) -> None:
        if awaits_file(self._settings) and (found := find_config(self._settings)):
            self._settings, self._file = replace(self._settings, config=found), found

    def _former(self) -> ConfigText | None:
        """What was in force before this process started."""
        if self._file is None and not awaits_file(self._settings):
            return None
        kept = read_last_good(self._settings.state_dir, self._file) if self._file else None
        with contextlib.suppress(UsageError):
            saved = read_config(str(self._settings.runtime_dir.saved_config))
            return replace(kept, name=saved.name, text=saved.text) if kept else saved
        return kept

    def _signature(self) -> tuple[int, ...]:
        try:
            status = os.stat(self._file or "")
        except OSError:
            return ()
        return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns

    def _is_being_written(self) -> bool:
        """Half a file can be a valid one. The kernel refuses a read lease while it has a writer."""
        try:
            with open(os.open(self._file or "", os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                # A writer that comes while we hold the lease raises this, where SIGIO would kill.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return True
        except OSError:  # Not our file, or its file system has no leases.
            pass
        return False
