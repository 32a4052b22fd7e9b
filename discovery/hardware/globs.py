"""Path patterns.

A glob has Go's syntax: `*`, `?`, `[a-z]`, `[^a-z]` and `\\`, each within one name. A search is a
regular expression for the paths below a directory, and can stand wherever `Needs` has a glob.
"""

import functools
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass

import re2

from discovery.config.patterns import Pattern

_CLASS_ITEM = r"(?:\\.|[^\\\]-])"
_TOKEN = re.compile(
    rf"(?P<any>\*+)|(?P<one>\?)|(?P<literal>\\.|[^\\\[])"
    rf"|\[(?P<negated>\^?+)(?P<items>(?:{_CLASS_ITEM}(?:-{_CLASS_ITEM})?)+)\]",
    re.DOTALL,
)
_RANGE = re.compile(rf"({_CLASS_ITEM})(?:-({_CLASS_ITEM}))?", re.DOTALL)

# In RE2's syntax, what is not structure is an atom: one character or one word boundary.
_REGEX_TOKEN = re.compile(
    r"\\Q(?P<quoted>.*?)(?:\\E|\Z)"
    r"|(?P<structure>\(\?P?<\w+>|\(\?[a-zA-Z-]*[:)]|\{(?:0|[1-9]\d*)(?:,(?:0|[1-9]\d*)?)?\}"
    r"|\\[Az]|[()|*+?^$])"
    r"|\[\^?+\]?+(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]"
    r"|\\[pPx]\{[^}]*\}|\\[pP].|\\x..|\\[0-7]{1,3}|\\.|.",
    re.DOTALL,
)
_FIXED_START = re.compile(r"\^((?:[A-Za-z0-9_/-](?![*?{(\\]))*)[^|]*")


@dataclass(frozen=True)
class Component:
    """The pattern for one name along a path."""

    literal: str | None  # set if only this name can match
    regex: str
    prefix: str  # of every name that matches; it spares most names the regex

    def matches(self, name: str) -> bool:
        if self.literal is not None:
            return name == self.literal
        if not name.startswith(self.prefix):
            return False
        return re2.fullmatch(self.regex, name.encode(errors="replace").decode()) is not None


@functools.lru_cache(maxsize=4096)
def parse_glob(glob: str) -> tuple[Component, ...]:
    """Raises ValueError, with advice, for a malformed pattern."""
    if not glob.startswith("/") or "\0" in glob:
        raise ValueError("write an absolute path, such as /dev/ttyUSB*")
    return tuple(_component(part) for part in posixpath.normpath(glob).split("/") if part)


def _component(pattern: str) -> Component:
    regex, prefix, position = "(?s)", "", 0
    is_literal = True
    while position < len(pattern):
        token = _TOKEN.match(pattern, position)
        if token is None:
            raise ValueError("a '[' is empty or not closed, or a '\\' has nothing after it")
        position = token.end()
        if token["literal"] is not None:
            char = token["literal"][-1]
            prefix += char if is_literal else ""
            regex += _escaped(char)
            continue
        is_literal = False
        if token["items"]:
            regex += f"[{token['negated']}{_ranges(token['items'])}]"
        else:
            regex += ".*" if token["any"] else "."
    return Component(prefix if is_literal else None, regex, prefix)


def _ranges(items: str) -> str:
    ranges = [(low[-1], (high or low)[-1]) for low, high in _RANGE.findall(items)]
    if any(low > high for low, high in ranges):
        raise ValueError("a range in '[...]' runs backwards")
    return "".join(f"{_escaped(low)}-{_escaped(high)}" for low, high in ranges)


def _escaped(char: str) -> str:
    return f"\\x{{{ord(char):x}}}"


def escape_glob(path: str) -> str:
    """The glob that matches this path alone."""
    return re.sub(r"[*?\[\\]", r"\\\g<0>", path)


class Search:
    """The paths below `root` in which a regular expression is found. They are given without it."""

    def __init__(self, root: str, pattern: str) -> None:
        self.root = root
        self.prefix = fixed_start(pattern)  # It spares most paths the regex.
        self._pattern = Pattern(pattern)
        # The text may end at any point of a match.
        self._starts = loosened(pattern, lambda atom: rf"(?:{atom}|\z)")

    def matches(self, path: str) -> bool:
        return path.startswith(self.prefix) and self._pattern.search(path) is not None

    def may_match_below(self, directory: str) -> bool:
        start = f"{directory}/"
        is_on_the_way = start.startswith(self.prefix) or self.prefix.startswith(start)
        return is_on_the_way and self._starts.search(start) is not None


def search_glob(root: str, pattern: str) -> str:
    return f"{root}\0{pattern}"


@functools.lru_cache(maxsize=1024)
def parse_search(glob: str) -> Search | None:
    """None for an ordinary glob."""
    root, is_search, pattern = glob.partition("\0")
    return Search(root, pattern) if is_search else None


def fixed_start(pattern: str) -> str:
    """What every text starts with in which a regular expression is found. It may be empty."""
    return fixed[1] if (fixed := _FIXED_START.fullmatch(pattern)) else ""


def loosened(pattern: str, change: Callable[[str], str]) -> Pattern:
    """A valid regular expression, with each atom changed into something that matches more."""

    def changed(token: re.Match[str]) -> str:
        if token["quoted"] is not None:
            return "".join(change(_escaped(char)) for char in token["quoted"])
        return token["structure"] or change(token[0])

    try:
        return Pattern(_REGEX_TOKEN.sub(changed, pattern))
    except ValueError:  # It has outgrown RE2's limit.
        return Pattern("")
