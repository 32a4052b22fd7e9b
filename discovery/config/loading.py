"""Checking a config, with every error found in one run."""

import functools
import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import Field, create_model

from chassis.names import Api
from chassis.settings import Settings
from chassis.text import suggestion
from discovery.config.binding import Binding, Location, keys_of, offers_when_empty, path_of
from discovery.config.document import Value, entries_of
from discovery.config.problems import NO_CONFIG, ConfigError, Problem, quoted
from discovery.config.reading import Reading
from discovery.config.schema import MAX_RESOURCES, Config
from discovery.config.section import Offered
from discovery.config.slips import wrapping_of
from discovery.config.source import DEFAULT_PATHS, ConfigText
from discovery.kinds.table import KINDS, adapted

# Beside our own kinds' keys, these show that a file was not written for another tool.
_OUR_OWN_KEYS = ("reconcile_interval", "forget_after", "dra_driver")


@dataclass(frozen=True)
class LoadedConfig:
    config: Config
    warnings: list[Problem]
    text: ConfigText = field(compare=False)  # with the files that it names


@functools.cache
def config_model() -> type[Config]:
    """With the keys of every kind."""
    sections = tuple(pkgutil.resolve_name(kind.section) for kind in KINDS)
    model: type[Config] = create_model("Config", __base__=sections)
    return model


@functools.lru_cache(maxsize=16)
def _model_without(absent: frozenset[str]) -> type[Config]:
    """These keys keep their defaults. Most of a model's time and memory go to its kinds' keys."""
    unchecked: dict[str, Any] = {
        name: (Any, Field(each.default, alias=each.alias))
        for name, each in config_model().model_fields.items()
        if (each.alias or name) in absent
    }
    return create_model("Config", __base__=config_model(), **unchecked)


def load_config(text: ConfigText, settings: Settings | None = None) -> LoadedConfig:
    """`settings` brings --device and --domain, which override the text."""
    document = adapted(text, settings)
    if document.data is None:
        document = replace(document, data=[], is_mapping=True)
    if wrapping := wrapping_of(document):
        raise ConfigError(wrapping)
    if not document.is_mapping:
        advice = "it needs 'domain:' and a list such as 'resources:' or 'partitions:'"
        raise ConfigError(Problem(document.position, f"the config is not a mapping; {advice}"))
    reading = Reading(text)
    plain = reading.bind_mapping(document, config_model(), (), tolerant=_is_borrowed(document))
    reading.errors += _errors_across_entries(plain, reading)
    absent = frozenset(key for kind in KINDS for key in kind.keys if key not in plain)
    if config := reading.validated(_model_without(absent), plain):
        _refuse_unfit_volumes(config, reading)
    if config is None or reading.errors:
        raise ConfigError(*reading.errors, *reading.warnings)
    return LoadedConfig(config, [*reading.warnings, *_if_idle(plain, document)], reading.text)


def _if_idle(plain: dict[str, Any], document: Value) -> Iterator[Problem]:
    keys, known = [key for kind in KINDS for key in kind.keys], keys_of(config_model())

    def offers(key: str) -> bool:
        value = plain[key]
        has_lists = isinstance(value, dict) and not offers_when_empty(known[key])
        return any(v and isinstance(v, list) for v in value.values()) if has_lists else value != []

    if not any(offers(key) for key in keys if key in plain):
        advice = f"add a rule to one of {', '.join(reversed(keys))}"
        if document.position.file == NO_CONFIG:
            advice = f"write one to {DEFAULT_PATHS[0]}, or name one with --config"
        text = f"nothing is offered; {advice}"
        yield Problem(document.position, text, "the config offers nothing")


def _refuse_unfit_volumes(config: Config, reading: Reading) -> None:
    for name, described in type(config).model_fields.items():
        key, value = described.alias or name, getattr(config, name)
        entries = {(key, n): each for n, each in enumerate(value)} if type(value) is list else {}
        for location, entry in [*entries.items(), ((key,), value)]:
            if isinstance(entry, Offered) and Api(entry.api or config.api) is Api.VOLUME:
                overlap = "it has 'allowOverlap', which belongs on the other entry"
                if why := overlap if entry.allow_overlap else entry.why_no_volumes():
                    advice = "change that, or give it 'api: device-plugin' or 'api: dra'"
                    reading.refuse(location, f"it cannot have 'api: volume', as {why}; {advice}")


def _is_borrowed(document: Value) -> bool:
    """Whether this is a file for one of the tools that we replace, and nothing of our own."""
    keys = [entry.key.lower() for entry in entries_of(document)]
    ours = [*_OUR_OWN_KEYS, *(key for kind in KINDS if not kind.is_borrowed for key in kind.keys)]
    has_rules = any(key.lower() in keys for kind in KINDS for key in kind.keys)
    return has_rules and not any(suggestion(key, ours) for key in keys)


def _errors_across_entries(plain: dict[str, Any], binding: Binding) -> Iterator[Problem]:
    """These work on the plain data, so that they are found beside the errors within entries."""
    top = binding.values[()].position
    kinds = {key: kind for kind in reversed(KINDS) for key in kind.keys}
    entries = [
        ((key, index), entry)
        for key in kinds
        if isinstance(plain.get(key), list)
        for index, entry in enumerate(plain[key])
        if isinstance(entry, dict)
    ]
    if len(entries) > MAX_RESOURCES:
        yield Problem(top, f"{len(entries)} rules; a node takes at most {MAX_RESOURCES}")
    has_domain = "domain" in plain or ("domain",) in binding.meant
    needing_domain = (entry for (key, _), entry in entries if kinds[key].needs_domain)
    if not has_domain and any(not entry.get("domain") for entry in needing_domain):
        yield Problem(top, "the key 'domain' is missing; add a line such as 'domain: example.com'")
    uses: dict[str, list[tuple[Location, dict[str, Any]]]] = {}
    for location, entry in entries:
        key = "name" if "name" in entry else "resourceName"
        if isinstance(name := entry.get(key), str):
            prefix = "domain" if key == "name" else "resourcePrefix"
            identity = f"{location[0]} {entry.get(prefix) or plain.get(prefix)}/{name}"
            earlier = uses.setdefault(identity, [])
            first = next((at for at, other in earlier if _can_share_a_node(entry, other)), None)
            earlier.append((location, entry))
            if first:
                yield Problem(
                    binding.values[(*location, key)].position,
                    f"{path_of(location)}.{key} is {quoted(name)}, as is {path_of(first)}.{key}; "
                    "rename one",
                )


def _can_share_a_node(one: dict[str, Any], other: dict[str, Any]) -> bool:
    ours, theirs = one.get("nodeSelector"), other.get("nodeSelector")
    if not (isinstance(ours, dict) and isinstance(theirs, dict)):
        return True
    return all(theirs.get(label, value) == value for label, value in ours.items())
