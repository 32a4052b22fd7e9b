"""Who answers `explain` and `devices`: the running service, unless a config is named."""

import os
import pkgutil

from chassis.files import connect_error
from chassis.requests import Answer, ask_discovery
from chassis.settings import Given, Settings
from devherd.commands.room import room_to_load


def names_config(flags: Given) -> bool:
    return any(flags.get(option) for option in ("config", "device", "domain", "allow_host_use"))


def ask(request: str, settings: Settings, flags: Given, **more: object) -> tuple[Answer, bool]:
    """True with it, if it is the service's."""
    if (name := flags.get("name")) and "/" in name and os.path.lexists(name):
        name = os.path.abspath(name)  # The service has another working directory.
    if not names_config(flags) and connect_error(settings.runtime_dir.requests) is None:
        return ask_discovery(settings.runtime_dir, request, {"name": name, **more}), True
    with room_to_load(settings.runtime_dir):
        answer = pkgutil.resolve_name(f"devherd.commands.without_service:{request}")
    return answer(settings, flags, name=name, **more), False
