"""`devherd process ROLE`: what supervisord runs. Each role imports only its own code."""

import functools
import pkgutil

from chassis.errors import UsageError
from chassis.names import CLUSTER, DISCOVERY, DRA, KEEPER, PLUGINS, process_name, resource_fault
from chassis.process import lifecycle
from chassis.settings import Settings
from discovery.kinds.table import helper_processes

_SERVERS = {
    DISCOVERY: "discovery.main:serve",
    KEEPER: "devherd.keeper.main:serve",
    DRA: "plugins.dra.host:serve",
    CLUSTER: "plugins.cluster.host:serve",
    PLUGINS: "plugins.device.host:serve_all",
}


def run_under_plain_supervisord(arguments: list[str]) -> int:
    """No launcher has settled the settings, and some of them may be in the config."""
    from discovery.config.setup import read_setup

    try:
        settings = read_setup({}).settings
    except UsageError:  # Discovery will say why.
        settings = Settings.resolve()
    return run_role(arguments, settings)


def run_role(arguments: list[str], settings: Settings) -> int:
    servers = {**_SERVERS, **{role: each.serve for role, each in helper_processes().items()}}
    match arguments:
        case [name] if name in servers:
            start = functools.partial(pkgutil.resolve_name(servers[name]), settings)
        case ["plugin", resource] if not resource_fault(resource):
            serve = pkgutil.resolve_name("plugins.device.host:serve_one")
            name, start = process_name(resource), functools.partial(serve, settings, resource)
        case _:
            raise UsageError(
                "`devherd process` is for supervisord; start the service with `devherd run`"
            )
    return lifecycle.run(start, name=name, title=" ".join(arguments), settings=settings)
