"""Tables and colour for people. Device text passes through here only as printable text."""

import itertools
import json
import os
import shutil
import sys
import textwrap
from collections.abc import Sequence

from chassis.text import printable

RED, GREEN, YELLOW, DIM, BOLD = "31", "32", "33", "2", "1"
_GAP = "  "
_NARROWEST_COLUMN = 4


class Styled(str):
    """Text that is coloured where colour is wanted."""

    colour = ""

    def __new__(cls, text: str, colour: str) -> "Styled":
        styled = super().__new__(cls, text)
        styled.colour = colour
        return styled


def paint(text: str, colour: str) -> str:
    """`text` must already be printable."""
    wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    if not (colour and wanted) or os.environ.get("TERM") == "dumb":
        return text
    return f"\x1b[{colour}m{text}\x1b[0m"


def _terminal_width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def print_line(text: str, colour: str = "", *, indent: int = 0) -> None:
    lines = textwrap.wrap(
        printable(text),
        _terminal_width() or sys.maxsize,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + 2),
        break_on_hyphens=False,
    )
    print(paint("\n".join(lines), colour))


def print_json(content: object) -> None:
    json.dump(content, sys.stdout, indent=2)  # in pieces: it can have many IDs
    print()


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], *, indent: int = 0, wraps: bool = True
) -> None:
    """On a terminal, the widest columns wrap until the table fits. Nothing is cut off."""
    table = [[Styled(heading, DIM) for heading in headings], *rows]
    widths = [max(len(printable(cell)) for cell in column) for column in zip(*table, strict=True)]
    room = (_terminal_width() or sys.maxsize) - indent - len(_GAP) * (len(widths) - 1)
    while wraps and sum(widths) > room and max(widths) > _NARROWEST_COLUMN:
        widths[widths.index(max(widths))] -= 1
    for row in table:
        cells = [
            textwrap.wrap(printable(cell), max(width, 1), break_on_hyphens=False)
            for cell, width in zip(row, widths, strict=True)
        ]
        for line in itertools.zip_longest(*cells, fillvalue=""):
            parts = (
                paint(text, getattr(cell, "colour", "") if text else "") + " " * (width - len(text))
                for text, cell, width in zip(line, row, widths, strict=True)
            )
            print((" " * indent + _GAP.join(parts)).rstrip())
