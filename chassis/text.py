"""Text from devices and users, made safe to store and to show."""

import difflib
import os
from collections.abc import Iterable


def from_device(raw: bytes | str) -> str:
    """Valid Unicode, as protobuf demands: bytes that are not UTF-8 are written as `\\xNN`."""
    data = raw if isinstance(raw, bytes) else os.fsencode(raw)
    return data.replace(b"\0", b"").decode(errors="backslashreplace")


def printable(text: str) -> str:
    """`text` on one line, with nothing in it that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def some_of(items: list[str], most: int = 3) -> str:
    """The first few items, for a message that must stay short."""
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def suggestion(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` was probably meant to be."""
    by_fold = {_loose(choice): choice for choice in choices}
    close = difflib.get_close_matches(_loose(word[:100]), by_fold, n=1, cutoff=0.7)
    return by_fold[close[0]] if close else None


def _loose(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "")
