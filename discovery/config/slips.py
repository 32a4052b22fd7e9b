"""Mistakes that show in a config's text alone, and what was probably meant."""

import re
from collections.abc import Collection

from chassis.text import suggestion
from discovery.config.document import Value, entries_of, value_of
from discovery.config.problems import Problem

# What the formats that one file can mix, and udev, call one thing.
_SYNONYMS = (
    ("shares", "count", "replicas", "resourceCount", "nummaxdevices"),
    ("containerPath", "mountPath"),
    ("match", "matcher", "selector", "devicematch"),
    ("usb", "vendor", "product", "idVendor", "idProduct"),
    ("attributes", "attr", "attrs"),
    ("label", "partlabel"),
)
_ONLY_IN_PATTERNS = re.compile(r"\\[dw]|\(.*\|.*\)|[\].]\+|\$$|/[A-Za-z]*\.\*")
_STAR_AFTER_TEXT = re.compile(r"[A-Za-z1-9_:/-]\*")
_INVISIBLE = re.compile(r"[\xa0\u200b\u202f\ufeff]")
_PATTERN_SYNTAX = re.compile(r"[\\|+]|\.\*")


def key_meant(key: str, known: Collection[str]) -> str | None:
    synonyms = next((each for each in _SYNONYMS if key.lower() in map(str.lower, each)), ())
    return next((each for each in synonyms if each in known), None) or suggestion(key, known)


def pattern_doubt(text: str) -> str | None:
    if (star := _STAR_AFTER_TEXT.search(text)) and not _PATTERN_SYNTAX.search(text):
        return (
            f"this is a regular expression, not a glob, so * repeats the '{star[0][0]}'; "
            f"for any text, write '{text.replace('*', '.*')}'"
        )
    return None


def glob_doubt(text: str) -> str | None:
    if _ONLY_IN_PATTERNS.search(text):
        return "this is a glob, not a regular expression; it takes only *, ? and [a-z]"
    return None


def padding_doubt(text: str) -> str | None:
    if text != text.strip():
        return "spaces at the ends of a serial number are ignored; remove them"
    return None


def invisible_doubt(text: str) -> str | None:
    if found := _INVISIBLE.search(text):
        return f"it has the invisible character U+{ord(found[0]):04X}, as copied from a web page"
    return None


def wrapping_of(document: Value) -> Problem | None:
    """If this is a file that holds a config, and not the config itself."""
    kind = value_of(document, "kind")
    if kind and kind.data == "ConfigMap":
        data = value_of(document, "data")
        keys = [entry.key for entry in entries_of(data)] if data else []
        text = f"give only the text under its data.{keys[0] if keys else 'KEY'}"
        return Problem(kind.position, f"this is a ConfigMap, not a config; {text}")
    if kind and isinstance(kind.data, str) and value_of(document, "apiVersion"):
        return Problem(kind.position, f"this is a Kubernetes {kind.data}, not a config")
    if match := value_of(document, "devicematch"):
        text = "'devicematch' belongs in a list; write '- ' before it, and indent 'nummaxdevices'"
        return Problem(match.position, text)
    for key in ("config", "configText"):
        if inner := value_of(document, key):
            text = f"these look like Helm values, not a config; give only what is under '{key}'"
            return Problem(inner.position, text)
    return None
