"""The last config that loaded, kept so that a restart onto a bad file can go on serving."""

import json
import os
from pathlib import Path

from chassis.files import write_atomically
from discovery.config.source import ConfigText

FILE_NAME = "config.json"
FORMAT = 1


def read_last_good(state_dir: Path, file: str) -> ConfigText | None:
    """Only if it came from this very file: another file's mistakes are no reason to serve it."""
    try:
        stored = json.loads((state_dir / FILE_NAME).read_bytes())
        if stored["format"] == FORMAT and stored["file"] == os.path.abspath(file):
            named = {path: str(text) for path, text in dict(stored.get("named_files", {})).items()}
            return ConfigText(f"the last good {file}", str(stored["text"]), named)
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        pass
    return None


def write_last_good(state_dir: Path, file: str, text: ConfigText) -> None:
    kept = read_last_good(state_dir, file)
    if kept is None or (kept.text, kept.named_files) != (text.text, text.named_files):
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        stored = {
            "format": FORMAT,
            "file": os.path.abspath(file),
            "text": text.text,
            "named_files": text.named_files,
        }
        write_atomically(state_dir / FILE_NAME, json.dumps(stored).encode(), durable=True)
