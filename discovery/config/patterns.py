"""Regular expressions in RE2's syntax, which is Go's, and takes linear time on any label."""

import functools
import re
from typing import Any

import re2

_LITERAL = re.compile(r"[A-Za-z0-9_:/-]*")


class Pattern:
    def __init__(self, text: str) -> None:
        """Raises ValueError for a malformed expression."""
        self.text = text
        self._regex = _compile(text)
        self._is_literal = bool(_LITERAL.fullmatch(text))
        self.group_count: int = self._regex.groups

    def search(self, value: str) -> tuple[str, ...] | None:
        """The matched text and then each group, from anywhere in `value`."""
        match = self._regex.search(value)
        return None if match is None else (match.group(0), *(g or "" for g in match.groups()))

    def matches_whole(self, value: str) -> bool:
        if self._is_literal:  # Most are, and each new device meets those of every rule.
            return value == self.text
        return self._regex.fullmatch(value) is not None


@functools.lru_cache(maxsize=4096)
def _compile(text: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(text, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        advice = "; for any text, write .* in place of *" * reason.endswith("operator: *")
        raise ValueError(f"not a regular expression in RE2's syntax ({reason}){advice}") from None
