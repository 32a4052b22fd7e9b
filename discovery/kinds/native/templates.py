"""Text with a device's values in it, such as `/dev/serial/{serial}`."""

import functools
import string
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import re2

from chassis.text import suggestion
from discovery.kinds.native.renumbering import RENUMBERED

FIELDS = (
    *("name", "subsystem", "driver", "serial", "port", "label", "vendor", "product"),
    *("function", "pciAddress", "pf", "vf", RENUMBERED),
)
_FAMILIES = ("properties.", "attributes.")


@dataclass(frozen=True)
class Field:
    key: str


@dataclass(frozen=True)
class Template:
    pieces: tuple[str | Field, ...]

    @property
    def fields(self) -> list[str]:
        return [piece.key for piece in self.pieces if isinstance(piece, Field)]

    def filled(self, value_of: Callable[[str], str]) -> str:
        return "".join(value_of(p.key) if isinstance(p, Field) else p for p in self.pieces)

    def with_value(self, key: str, value: str) -> "Template":
        return Template(tuple(value if piece == Field(key) else piece for piece in self.pieces))

    def could_give(self, text: str) -> bool:
        regex = "".join(".+" if isinstance(p, Field) else re2.escape(p) for p in self.pieces)
        return re2.fullmatch(regex, text) is not None


@functools.lru_cache(maxsize=4096)
def parse_template(text: str) -> Template:
    """Raises ValueError, with advice, for a malformed one."""
    return Template(tuple(_pieces(text)))


def _pieces(text: str) -> Iterator[str | Field]:
    try:
        parsed = list(string.Formatter().parse(text))
    except ValueError as error:
        brace = "}" if "Single '}'" in str(error) else "{"
        raise ValueError(f"a '{brace}' stands alone; write it twice to mean itself") from None
    for literal, key, after_colon, conversion in parsed:
        yield literal
        if key is not None:  # An attribute's name can have a colon.
            whole = "!".join(filter(None, (key, conversion)))
            yield _field(":".join(filter(None, (whole, after_colon))).strip())


def _field(key: str) -> Field:
    if key in FIELDS or (key.startswith(_FAMILIES) and key not in _FAMILIES):
        return Field(key)
    meant = suggestion(key, FIELDS)
    choices = ", ".join((*FIELDS, *(f"{family}KEY" for family in _FAMILIES)))
    advice = f"did you mean {{{meant}}}?" if meant else f"there are {choices}"
    raise ValueError(f"a device has no value {{{key}}}; {advice}")
