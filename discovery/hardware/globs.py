"""Path patterns in Go's syntax: `*`, `?`, `[a-z]`, `[^a-z]` and `\\`, each within one name."""

import functools
import posixpath
import re
from dataclasses import dataclass

import re2

_CLASS_ITEM = r"(?:\\.|[^\\\]-])"
_TOKEN = re.compile(
    rf"(?P<any>\*+)|(?P<one>\?)|(?P<literal>\\.|[^\\\[])"
    rf"|\[(?P<negated>\^?+)(?P<items>(?:{_CLASS_ITEM}(?:-{_CLASS_ITEM})?)+)\]",
    re.DOTALL,
)
_RANGE = re.compile(rf"({_CLASS_ITEM})(?:-({_CLASS_ITEM}))?", re.DOTALL)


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
