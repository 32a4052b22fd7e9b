"""The config and the settings together, as each can override part of the other."""

from dataclasses import dataclass, replace

from chassis.settings import Given, Settings
from discovery.config.loading import LoadedConfig, load_config
from discovery.config.problems import Position, Problem
from discovery.config.source import ConfigText, find_config, other_default_configs, read_config


@dataclass(frozen=True)
class Setup:
    settings: Settings
    text: ConfigText
    loaded: LoadedConfig


def read_setup(flags: Given) -> Setup:
    source = find_config(settings := Settings.resolve(flags))
    setup = setup_from(flags, source, read_config(source))
    if not settings.config:
        text = f"this file is ignored, as devherd reads only {source}; merge the two"
        others = (Problem(Position(each), text) for each in other_default_configs(source))
        setup.loaded.warnings.extend(others)
    return setup


def setup_from(flags: Given, source: str, text: ConfigText) -> Setup:
    loaded = load_config(text, Settings.resolve(flags))
    settings = Settings.resolve(flags, loaded.config.fallback_settings())
    return Setup(replace(settings, config=source), text, loaded)
