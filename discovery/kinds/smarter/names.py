"""The resource that a path gives, and the resources that a pattern could give."""

import re

from discovery.config.patterns import Pattern
from discovery.hardware.globs import fixed_start, loosened

PREFIX = "smarter-devices/"

_REPLACED = re.compile(r"[^A-Za-z0-9_-]")
_NEVER_REPLACED = re.compile(r"[A-Za-z0-9-]|\\d|\[(?:0-9|a-z|A-Z|[A-Za-z0-9])+\]")


def name_of(relative_path: str) -> str:
    return _REPLACED.sub("_", relative_path)


def title_of(pattern: str) -> str:
    """As much of the name as the pattern spells out. The chart gives the same."""
    start = fixed_start(pattern)
    if start and pattern == f"^{start}$":
        return PREFIX + name_of(start)
    return PREFIX + name_of(start) + ("{rest}" if start else "{path}")


def names_matching(pattern: str) -> Pattern:
    """It is found in the name of every path that `pattern` is found in, and in few others."""

    def or_replaced(atom: str) -> str:
        if atom in (r"\b", r"\B"):  # A name has lost its path's word boundaries.
            return "(?:)"
        return atom if _NEVER_REPLACED.fullmatch(atom) else f"(?:{atom}|_)"

    return loosened(pattern, or_replaced)
