"""The config and the settings together, as each can override part of the other."""

from dataclasses import dataclass, replace

from chassis.settings import Given, Settings
from discovery.config.loading import LoadedConfig, load_config
from discovery.config.source import ConfigText, find_config, read_config


@dataclass(frozen=True)
class Setup:
    settings: Settings
    text: ConfigText
    loaded: LoadedConfig


def read_setup(flags: Given) -> Setup:
    source = find_config(Settings.resolve(flags))
    return setup_from(flags, source, read_config(source))


def setup_from(flags: Given, source: str, text: ConfigText) -> Setup:
    loaded = load_config(text, Settings.resolve(flags))
    settings = Settings.resolve(flags, loaded.config.fallback_settings())
    return Setup(replace(settings, config=source), text, loaded)
