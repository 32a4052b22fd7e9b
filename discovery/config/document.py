"""YAML (and so JSON) as a tree of text with positions.

Scalars stay as written: YAML would read the USB ID 0403 as 259. The tree is built from the
parser's events, so that nesting and aliases are bounded before they cost anything.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import yaml

from discovery.config.problems import ConfigError, Position, Problem, quoted
from discovery.config.source import ConfigText

MAX_DEPTH = 32
MAX_VALUES = 100_000  # with aliases expanded

_NULLS = ("", "~", "null", "Null", "NULL")
_NO_BREAK_SPACE = re.compile(r"(?m)(?<=[:-])\xa0|^ *\xa0")
_MERGE_KEY = "<<"


@dataclass(frozen=True)
class Value:
    data: str | list[Value] | list[Entry] | None
    position: Position
    is_mapping: bool = False
    size: int = 1


@dataclass(frozen=True)
class Entry:
    key: str
    position: Position
    value: Value
    merged: bool = False  # brought in by `<<`, so the mapping's own keys override it


def parse(config: ConfigText) -> Value:
    try:
        documents = list(_Builder(config).documents())
    except yaml.YAMLError as error:
        raise ConfigError(_syntax_problem(error, config)) from None
    filled = [document for document in documents if document.data is not None]
    if len(filled) > 1:
        text = "a second YAML document starts here; remove the '---' and keep one"
        raise ConfigError(Problem(filled[1].position, text))
    return filled[0] if filled else Value(None, Position(config.name))


class _Builder:
    def __init__(self, config: ConfigText) -> None:
        self._file = config.name
        self._events: Iterator[Any] = yaml.parse(config.text, Loader=yaml.CSafeLoader)
        self._anchors: dict[str, Value] = {}
        self._count = 0

    def documents(self) -> Iterator[Value]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                yield self._value(next(self._events), depth=1)

    def _value(self, event: Any, depth: int) -> Value:
        position = Position(self._file, event.start_mark.line + 1, event.start_mark.column + 1)
        if depth > MAX_DEPTH:
            raise ConfigError(Problem(position, f"nested more than {MAX_DEPTH} levels deep"))
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                text = (
                    f"no anchor '&{event.anchor}' is complete here; quote text that starts with '*'"
                )
                raise ConfigError(Problem(position, text))
            self._spend(self._anchors[str(event.anchor)].size, position)
            return self._anchors[str(event.anchor)]
        count_before = self._count
        self._spend(1, position)
        if isinstance(event, yaml.ScalarEvent):
            is_null = not event.style and event.value in _NULLS
            value = Value(None if is_null else event.value, position)
        else:
            items = []
            while not isinstance(inner := next(self._events), yaml.CollectionEndEvent):
                items.append(self._value(inner, depth + 1))
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            data = _entries(items) if is_mapping else items
            value = Value(data, position, is_mapping, size=self._count - count_before)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _spend(self, values: int, position: Position) -> None:
        self._count += values
        if self._count > MAX_VALUES:
            text = f"more than {MAX_VALUES:,} values, counting each use of an alias"
            raise ConfigError(Problem(position, text))


def entries_of(value: Value) -> list[Entry]:
    return [item for item in value.data or () if isinstance(item, Entry)]


def items_of(value: Value) -> list[Value]:
    return [item for item in value.data or () if isinstance(item, Value)]


def value_of(mapping: Value, key: str) -> Value | None:
    return next((e.value for e in entries_of(mapping) if e.key.lower() == key.lower()), None)


def with_value(mapping: Value, key: str, value: Value) -> Value:
    others = [entry for entry in entries_of(mapping) if entry.key.lower() != key.lower()]
    return replace(mapping, data=[Entry(key, value.position, value), *others])


def _entries(items: list[Value]) -> list[Entry]:
    own, merged = [], []
    for key, value in zip(items[::2], items[1::2], strict=True):
        if not isinstance(key.data, str):
            text = "a key must be text; quote a value that starts with '{' or '['"
            raise ConfigError(Problem(key.position, text))
        if key.data != _MERGE_KEY:
            own.append(Entry(key.data, key.position, value))
            continue
        for source in items_of(value) or [value]:
            if not source.is_mapping:
                raise ConfigError(Problem(key.position, "'<<' takes a mapping or a list of them"))
            merged += [Entry(e.key, e.position, e.value, merged=True) for e in entries_of(source)]
    return own + merged


def _syntax_problem(error: yaml.YAMLError, config: ConfigText) -> Problem:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return _control_character_problem(config)
    mark = error.problem_mark
    position = Position(config.name, mark.line + 1, mark.column + 1)
    line = ([*config.text.splitlines(), ""] + [""] * mark.line)[mark.line]
    indent = line[: len(line) - len(line.lstrip())]
    if "\t" in indent:
        return Problem(position, "a tab in the indentation; YAML takes only spaces")
    if line.startswith("```"):
        return Problem(position, "a Markdown fence; remove the lines with ```")
    # YAML takes one for text, and so often stumbles only on a later line.
    if found := _NO_BREAK_SPACE.search("\n".join(config.text.split("\n")[: mark.line + 1])):
        text = "a no-break space, as copied from a web page; type a plain space"
        return Problem(_position_of(found.start(), config), text)
    advice = "check the indentation, and quote text that holds ': ', '[', '{' or '#'"
    if "escape" in str(error.problem):
        advice = "put text with a backslash in single quotes"
    elif error.context_mark is not None and error.context_mark.line != mark.line:
        advice += f", from line {error.context_mark.line + 1} on"
    where = f" in {quoted(line.strip())}" if line.strip() else ""
    return Problem(position, f"not valid YAML{where}: {error.problem}; {advice}")


def _control_character_problem(config: ConfigText) -> Problem:
    found = yaml.reader.Reader.NON_PRINTABLE.search(config.text)
    position = _position_of(found.start() if found else 0, config)
    return Problem(
        position, f"YAML does not allow the character {quoted(found[0] if found else '')}"
    )


def _position_of(index: int, config: ConfigText) -> Position:
    lines = config.text[:index].split("\n")
    return Position(config.name, len(lines), len(lines[-1]) + 1)
