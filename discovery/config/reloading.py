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
from discovery.config.last_good import LastGood, read_last_good
from discovery.config.loading import load_config
from discovery.config.schema import Config
from discovery.config.source import ConfigText, file_of, read_config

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
        try:
            loaded = load_config(read_config(settings.config), settings)
        except UsageError as error:
            loaded = load_config(self._fallback(error), settings)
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
        before, self._seen = self._seen, self._signature()
        return self._seen == before != self._read and not self._is_being_written()

    def reload(self) -> Config | None:
        """The new config, or None if the file is bad and `errors` says why."""
        if self._file is None:
            raise UsageError(
                "the config came from stdin, a variable or flags; restart to change it"
            )
        try:
            if self._is_being_written():
                raise UsageError(f"{self._file}: {_STILL_WRITTEN}")
            self._read = self._signature()
            loaded = load_config(read_config(self._settings.config), self._settings)
        except UsageError as error:
            self.errors = error.lines
            self.reloads["refused"] += 1
            return None
        for warning in loaded.warnings:
            logger.warning("a key in the config is ignored", detail=warning)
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

    def _fallback(self, error: UsageError) -> ConfigText:
        if self._file is not None:
            kept = read_last_good(self._settings.state_dir, self._file)
            with contextlib.suppress(UsageError):
                saved = read_config(str(self._settings.runtime_dir.saved_config))
                return replace(saved, named_files=kept.named_files) if kept else saved
            if kept:
                return kept
        raise error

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
