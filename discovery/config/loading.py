"""Checking a config, with every error found in one run."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from chassis.errors import UsageError
from chassis.settings import Settings
from chassis.text import suggestion
from discovery.config.binding import Binding, Location, path_of
from discovery.config.document import Value, entries_of, parse
from discovery.config.gpu_files import GkeFile, NvidiaFile
from discovery.config.outline import GPUS, RULE_LISTS, outline, value_of
from discovery.config.problems import ConfigError, Problem, quoted
from discovery.config.schema import MAX_RESOURCES, NATIVE_KEYS, Config
from discovery.config.source import ConfigText, read_config
from discovery.config.values import path_fault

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


@dataclass(frozen=True)
class LoadedConfig:
    config: Config
    warnings: list[Problem]
    text: ConfigText = field(compare=False)  # with the files that it names


def load_config(text: ConfigText, settings: Settings | None = None) -> LoadedConfig:
    """`settings` brings --device and --domain, which override the text."""
    document = outline(text, settings)
    if not document.is_mapping:
        found = "is empty" if document.data is None else "is not a mapping"
        advice = "it needs 'domain:' and a list such as 'resources:' or 'partitions:'"
        raise ConfigError(Problem(document.position, f"the config {found}; {advice}"))
    binding = Binding()
    plain = binding.bind_mapping(document, Config, (), tolerant=_is_borrowed(document))
    if (gpus := value_of(document, GPUS)) and gpus.data is None:
        binding.errors.append(Problem(gpus.position, "gpus has no value; write 'gpus: {}'"))
        binding.meant.add((GPUS,))
    errors = binding.errors + list(_errors_across_entries(plain, binding))
    gpu_file = _GpuFile(text, plain.get(GPUS), binding)
    errors += gpu_file.errors
    try:
        config = Config.model_validate(plain)
    except ValidationError as invalid:
        errors += [_problem(e, binding) for e in invalid.errors() if not _is_echo(e, binding)]
    else:
        config = gpu_file.merged_into(config)
        if config.gpus and (contradiction := config.gpus.contradiction()):
            key, advice = contradiction
            position = binding.values[_nearest_written((GPUS, key), binding)].position
            errors.append(Problem(position, f"{GPUS}.{key}: {advice}"))
        if not errors:
            return LoadedConfig(config, binding.warnings + gpu_file.warnings, gpu_file.text)
    raise ConfigError(*errors, *binding.warnings, *gpu_file.warnings)


class _GpuFile:
    """GKE's or NVIDIA's own file, if the `gpus` section names one."""

    def __init__(self, text: ConfigText, section: object, binding: Binding) -> None:
        self.text = text
        self.errors: list[Problem] = []
        self.warnings: list[Problem] = []
        self._values: dict[str, Any] = {}
        for key, model in (("gkeConfig", GkeFile), ("nvidiaConfig", NvidiaFile)):
            path = section.get(key) if isinstance(section, dict) else None
            if not isinstance(path, str) or path_fault(path):
                continue
            try:
                self._read(path, model)
            except ConfigError as error:
                self.errors += error.problems
            except UsageError as error:
                position = binding.values[GPUS, key].position
                self.errors.append(Problem(position, f"{GPUS}.{key}: {error}"))

    def merged_into(self, config: Config) -> Config:
        if (gpus := config.gpus) is None:
            return config
        values = {k: v for k, v in self._values.items() if k not in gpus.model_fields_set}
        if "shares" in gpus.model_fields_set:  # The file has them by resource, which would win.
            values.pop("shares_of", None)
        return config.model_copy(update={GPUS: gpus.model_copy(update=values)})

    def _read(self, path: str, model: type[GkeFile] | type[NvidiaFile]) -> None:
        copies = self.text.named_files
        content = copies[path] if path in copies else read_config(path).text
        self.text = replace(self.text, named_files={path: content})
        document = parse(ConfigText(path, content))
        if document.data is not None and not document.is_mapping:
            raise ConfigError(Problem(document.position, "the file is not a mapping"))
        binding = Binding()
        plain = binding.bind_mapping(document, model, (), tolerant=True)
        self.errors += binding.errors
        self.warnings += binding.warnings
        try:
            self._values = model.model_validate(plain).as_gpus()
        except ValidationError as invalid:
            self.errors += [_problem(error, binding) for error in invalid.errors()]


def _is_borrowed(document: Value) -> bool:
    """Whether this is a file for one of the tools that we replace, and nothing of our own."""
    keys = [entry.key.lower() for entry in entries_of(document)]
    has_rules = any(rule_list.lower() in keys for rule_list in RULE_LISTS)
    return has_rules and not any(suggestion(key, NATIVE_KEYS) for key in keys)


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


def _errors_across_entries(plain: dict[str, Any], binding: Binding) -> Iterator[Problem]:
    """These work on the plain data, so that they are found beside the errors within entries."""
    top = binding.values[()].position
    entries = [
        ((key, index), entry)
        for key in RULE_LISTS
        if isinstance(plain.get(key), list)
        for index, entry in enumerate(plain[key])
        if isinstance(entry, dict)
    ]
    has_rules = any(plain.get(key) or (key,) in binding.meant for key in RULE_LISTS)
    if not has_rules and GPUS not in plain:
        yield Problem(top, f"the config offers nothing; add one of {', '.join(RULE_LISTS)}")
    if len(entries) > MAX_RESOURCES:
        yield Problem(top, f"{len(entries)} rules; a node takes at most {MAX_RESOURCES}")
    has_domain = "domain" in plain or ("domain",) in binding.meant
    needing_domain = (entry for (key, _), entry in entries if key != "devices")
    if not has_domain and any("domain" not in entry for entry in needing_domain):
        yield Problem(top, "the key 'domain' is missing; add a line such as 'domain: example.com'")
    first_use: dict[str, Location] = {}
    for location, entry in entries:
        if isinstance(name := entry.get("name"), str):
            identity = f"{location[0]} {entry.get('domain', plain.get('domain'))}/{name}"
            if (first := first_use.setdefault(identity, location)) != location:
                yield Problem(
                    binding.values[(*location, "name")].position,
                    f"{path_of(location)}.name is {quoted(name)}, as is {path_of(first)}.name; "
                    "rename one",
                )
