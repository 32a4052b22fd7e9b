"""Writing CDI specs. A spec that may lead to other hardware is never left in place."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

from chassis.files import write_atomically
from plugins.cdi.edits import Spec


def encoded(spec: Spec | None) -> bytes | None:
    if spec is None:
        return None
    # Runtimes parse it as YAML, which takes no pair of escapes for one character, nor any
    # unprintable character as it is.
    text = json.dumps(spec, indent=1, ensure_ascii=False)
    safe = (c if c.isprintable() or c == "\n" or c > "\uffff" else f"\\u{ord(c):04x}" for c in text)
    return (text if text.isascii() and "\x7f" not in text else "".join(safe)).encode(
        errors="replace"
    )


def read_file(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def set_file(path: Path, content: bytes | None) -> None:
    """None removes it."""
    if content is None:
        path.unlink(missing_ok=True)
    elif read_file(path) != content:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content)
        except OSError:
            path.unlink(missing_ok=True)
            raise


def set_files(
    contents: Mapping[Path, bytes | None], set_one: Callable[[Path, bytes | None], None] = set_file
) -> None:
    failure = None
    for path, content in contents.items():
        try:
            set_one(path, content)
        except OSError as error:  # The next may be the one that leads to other hardware.
            failure = error
    if failure:
        raise failure
