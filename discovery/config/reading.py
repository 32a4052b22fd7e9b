"""Validating one document, with each error traced to where its value was written."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from chassis.errors import UsageError
from discovery.config.binding import DOUBTFUL, Binding, Location, path_of
from discovery.config.document import Value, parse
from discovery.config.problems import ConfigError, Problem, quoted
from discovery.config.section import BorrowedSection, Section
from discovery.config.slips import invisible_doubt
from discovery.config.source import ConfigText, read_config
from discovery.config.values import file_fault

S = TypeVar("S", bound=Section)

_ADVICE = {
    "int_parsing": "write a whole number",
    "int_parsing_size": "write a smaller number",
    "int_type": "write a whole number",
    "bool_parsing": "write true or false",
    "bool_type": "write true or false",
    "string_type": "write text; quote it if it starts with '[' or '{{'",
    "list_type": "write a list, with '- ' before each entry",
    "model_type": "write 'key: value' pairs",
    "dict_type": "write 'key: value' pairs",
    "greater_than_equal": "write {ge} or more",
    "less_than_equal": "write at most {le}",
    "literal_error": "write {expected}",
    "too_short": "give at least one entry",
    "string_too_long": "write at most {max_length} characters",
    "too_long": "write at most {max_length} characters",
    "value_error": "{error}",
}


class NamedFile(BorrowedSection):
    def ignored(self) -> Iterator[tuple[Location, str]]:
        """Where it asks for something that has no effect here, and why."""
        yield from ()


class Reading(Binding):
    """Validators get it as their context, to read a file that the config names."""

    def __init__(self, text: ConfigText) -> None:
        super().__init__()
        self.text = text  # with the files that it has named so far
        self._doubted: set[Location] = set()

    def validated(self, model: type[S], plain: object) -> S | None:
        try:
            valid = model.model_validate(plain, context=self)
        except ValidationError as invalid:
            self.errors += [_problem(e, self) for e in invalid.errors() if not _is_echo(e, self)]
            return None
        for location, value in self.values.items():
            if isinstance(value.data, str) and (advice := invisible_doubt(value.data)):
                self.warn(location, advice)
        return valid

    def refuse(self, location: Location, advice: str) -> None:
        position = self.values[_nearest_written(location, self)].position
        self.errors.append(Problem(position, f"{path_of(location)}: {advice}"))

    def warn(self, location: Location, advice: str) -> None:
        value = self.values[_nearest_written(location, self)]
        text = f"{path_of(location)} is {_described(value)}: {advice}"
        self.warnings.append(Problem(value.position, text, DOUBTFUL))

    def doubt(self, field: str, given: object, advice: str) -> None:
        """Warns wherever the field has this value. pydantic tells a validator no more than that."""
        for location, value in self.values.items():
            keys = [step.lower() for step in location[-2:] if isinstance(step, str)]
            is_it = isinstance(value.data, str) and value.data == given
            if is_it and field.replace("_", "") in keys and location not in self._doubted:
                self._doubted.add(location)
                self.warn(location, advice)

    def named_file(self, location: Location, model: type[S], *, optional: bool = False) -> S | None:
        """Another tool's file, if a valid path stands at `location`."""
        path = self.values[location].data if location in self.values else None
        if not isinstance(path, str) or file_fault(path):
            return None
        copies = self.text.named_files
        if not (path in copies or os.path.isabs(path) or self.text.folder):
            self.refuse(location, "write an absolute path, as the config is not in a folder")
            return None
        found = os.path.join(self.text.folder, path)
        if optional and path not in copies and not os.path.exists(found):
            self.warn(location, "there is no such file, so the defaults hold")
            return model()
        try:
            text = ConfigText(path, copies[path]) if path in copies else read_config(found)
            inner = Reading(text)
            self.text = replace(self.text, named_files={**copies, path: inner.text.text})
            document = parse(inner.text)
            if document.data is not None and not document.is_mapping:
                raise ConfigError(Problem(document.position, "the file is not a mapping"))
        except ConfigError as error:
            self.errors += error.problems
            return None
        except UsageError as error:
            self.refuse(location, str(error))
            return None
        file = inner.validated(model, inner.bind_mapping(document, model, (), tolerant=True))
        for ignored, why in file.ignored() if isinstance(file, NamedFile) else ():
            inner.warn(ignored, why)
        self.errors += inner.errors
        self.warnings += inner.warnings
        return file


def _is_echo(error: ErrorDetails, binding: Binding) -> bool:
    """A misspelt key is reported already, and need not be again for leaving a gap."""
    if error["type"] != "value_error":
        return error["loc"] in binding.meant
    return _nearest_written(error["loc"], binding) in {meant[:-1] for meant in binding.meant}


def _problem(error: ErrorDetails, binding: Binding) -> Problem:
    location: Location = error["loc"]
    if error["type"] == "missing":
        parent = _nearest_written(location[:-1], binding)
        text = f"{path_of(parent)}: the key '{location[-1]}' is missing; add it"
        return Problem(binding.values[parent].position, text)
    written = _nearest_written(location, binding)
    value = binding.values[written]
    advice = _ADVICE.get(error["type"], "").format(**error.get("ctx", {})) or error["msg"]
    advice = advice.replace(" or ''", "")  # Where a borrowed dialect lets "" stand for the default.
    if value.is_mapping and error["type"] == "value_error":
        return Problem(value.position, f"{path_of(written)}: {advice}")
    return Problem(value.position, f"{path_of(written)} is {_described(value)}: {advice}")


def _nearest_written(location: Location, binding: Binding) -> Location:
    """A single value may stand for a list of one, whose index was then never written."""
    written: Location = ()
    for step in location:
        if (*written, step) in binding.values:
            written = (*written, step)
    return written


def _described(value: Value) -> str:
    if isinstance(value.data, str):
        return quoted(value.data)
    return "empty" if not value.data else "a mapping" if value.is_mapping else "a list"
