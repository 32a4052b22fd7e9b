"""Fitting a document's keys to the schema's, and remembering where each value was written."""

import typing
from typing import Any

from discovery.config.document import Entry, Value, entries_of, items_of, value_of
from discovery.config.problems import Problem, quoted
from discovery.config.section import Section
from discovery.config.slips import key_meant

Location = tuple[str | int, ...]

# Aliases can nest deeper than the text does. Nothing in the schema lies this deep.
_DEEPEST = 12
_NODE_SELECTOR = "nodeSelector"
DOUBTFUL = "a value in the config may be a mistake"
# The other tools' templates leave many keys empty. Only these change what is offered.
_NOT_TO_BE_EMPTY = ("count", "resourceCount", "matcher")


def path_of(location: Location) -> str:
    """As in `resources[0].match`."""
    return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in location).lstrip(".")


def keys_of(section: type[Section]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in section.model_fields.items()}


class Binding:
    """Makes the plain data that pydantic validates. Keys ignore case, and null means absent."""

    def __init__(self) -> None:
        self.values: dict[Location, Value] = {}
        self.errors: list[Problem] = []
        self.warnings: list[Problem] = []
        # Keys that a misspelling was probably meant to be: no second error for their absence.
        self.meant: set[Location] = set()

    def bind(self, value: Value, annotation: Any, location: Location = ()) -> Any:
        self.values[location] = value
        if not isinstance(value.data, list):
            return value.data
        if len(location) > _DEEPEST:
            return None
        section = _section_in(annotation)
        if not value.is_mapping:
            items = enumerate(items_of(value))
            return [self.bind(item, section, (*location, index)) for index, item in items]
        return self.bind_mapping(
            value, section, location, tolerant=bool(section and section.tolerates_unknown_keys)
        )

    def bind_mapping(
        self, value: Value, section: type[Section] | None, location: Location, *, tolerant: bool
    ) -> dict[str, Any]:
        """With no `section`, the keys are the user's own, such as names of variables."""
        self.values[location] = value
        known = keys_of(section) if section else {}
        spellings = {key.lower(): key for key in known}
        seen: dict[str, Entry] = {}
        plain = {}
        for entry in entries_of(value):
            key = spellings.get(entry.key.lower(), entry.key)
            if key in seen:
                if not entry.merged:
                    self._duplicate(entry, seen[key])
                continue
            seen[key] = entry
            if section and key not in known:
                # Without a matcher an entry takes every device, and without a selector any node.
                lacks_matcher = "matcher" in known and not value_of(value, "matcher")
                widens = lacks_matcher or key_meant(key, known) == _NODE_SELECTOR
                self._unknown(entry, known, location, tolerant=tolerant and not widens)
            elif entry.value.data is None and _narrows(location, key):
                # As an unset template value renders. Left out, it would match every device or node.
                text = f"{path_of((*location, key))} has no value; give it one, or remove the key"
                self.errors.append(Problem(entry.position, text))
                self.meant.add((*location[:3], key))
            elif entry.value.data is None and offers_when_empty(known.get(key)):
                text = f"{key} has no value; write '{key}: {{}}'"
                self.errors.append(Problem(entry.value.position, text))
                self.meant.add((*location, key))
            elif entry.value.data is not None:
                plain[key] = self.bind(entry.value, known.get(key), (*location, key))
            elif location and _needs_value(key, known.get(key), tolerant=tolerant):
                text = f"{path_of((*location, key))} has no value, so it is ignored; give it one"
                self.warnings.append(Problem(entry.position, text, DOUBTFUL))
        return plain

    def _duplicate(self, entry: Entry, first: Entry) -> None:
        text = f"duplicate key {quoted(entry.key)}, first on line {first.position.line}; keep one"
        self.errors.append(Problem(entry.position, text))

    def _unknown(
        self, entry: Entry, known: dict[str, Any], location: Location, *, tolerant: bool
    ) -> None:
        if not location and entry.key.startswith(("x-", ".")):
            return  # The usual place to define anchors.
        meant = key_meant(entry.key, known)
        advice = f"did you mean '{meant}'?" if meant else f"the keys here are {', '.join(known)}"
        place = f" in {path_of(location)}" if location else ""
        problem = Problem(entry.position, f"unknown key {quoted(entry.key)}{place}; {advice}")
        (self.warnings if tolerant else self.errors).append(problem)
        if meant and not tolerant:
            self.meant.add((*location, meant))


def _narrows(location: Location, key: str) -> bool:
    return location[2:3] in (("match",), ("exclude",)) or _NODE_SELECTOR in (*location[-1:], key)


def _needs_value(key: str, annotation: Any, *, tolerant: bool) -> bool:
    """An empty list or mapping is written like that on purpose."""
    if tolerant:
        return key in _NOT_TO_BE_EMPTY
    options = (annotation, *typing.get_args(annotation))
    return not any(typing.get_origin(each) in (list, dict) for each in options)


def offers_when_empty(annotation: Any) -> bool:
    return bool((section := _section_in(annotation)) and section.offers_when_empty)


def _section_in(annotation: Any) -> type[Section] | None:
    """The section that `annotation` is, or is a list or an option of."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, typing.get_args(annotation))), None)
