"""The config and the settings together, as each can override part of the other."""

import os
from dataclasses import dataclass, replace

from chassis.settings import Given, Settings
from discovery.config.loading import LoadedConfig, load_config
from discovery.config.schema import Config
from discovery.config.source import ConfigText, find_config, read_config

# generic-device-plugin reads each from the variable of its name. It also reads DOMAIN.
_BORROWED_VARIABLES = ("listen", "log_level", "plugin_directory")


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
    settings = Settings.resolve(flags, _fallbacks(loaded.config))
    return Setup(replace(settings, config=source), text, loaded)


def _fallbacks(config: Config) -> Given:
    port = config.health_check_port
    in_file = {
        "isolation": config.isolation,
        "listen": config.listen or (f":{port}" if port else None),
        "log_level": config.log_level,
        "plugin_directory": config.plugin_directory,
    }
    # Names this common may be set for something else, so they count only in that dialect.
    for option in _BORROWED_VARIABLES if config.devices else ():
        in_file[option] = os.environ.get(option.upper()) or in_file[option]
    return in_file
