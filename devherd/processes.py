"""`devherd process ROLE`: what supervisord runs. Each role imports only its own code."""

from chassis import process
from chassis.errors import UsageError
from chassis.names import DISCOVERY, DRA, KEEPER, NVML, PLUGINS, process_name, resource_fault
from chassis.settings import Settings


def run_under_plain_supervisord(arguments: list[str]) -> int:
    """No launcher has settled the settings, and some of them may be in the config."""
    from devherd.setup import read_setup

    try:
        settings = read_setup({}).settings
    except UsageError:  # Discovery will say why.
        settings = Settings.resolve()
    return run_role(arguments, settings)


def run_role(arguments: list[str], settings: Settings) -> int:
    match arguments:
        case ["discovery"]:
            from discovery.main import serve as discover

            return process.run(
                lambda: discover(settings), name=DISCOVERY, title=DISCOVERY, settings=settings
            )
        case ["keeper"]:
            from devherd.keeper.main import serve as keep

            return process.run(lambda: keep(settings), name=KEEPER, title=KEEPER, settings=settings)
        case ["nvml"]:
            from discovery.nvml.helper import serve as help_out

            return process.run(lambda: help_out(settings), name=NVML, title=NVML, settings=settings)
        case ["dra"]:
            from plugins.dra.host import serve as drive

            return process.run(lambda: drive(settings), name=DRA, title=DRA, settings=settings)
        case ["plugins"]:
            from plugins.device.host import serve_all

            return process.run(
                lambda: serve_all(settings), name=PLUGINS, title=PLUGINS, settings=settings
            )
        case ["plugin", resource] if not resource_fault(resource):
            from plugins.device.host import serve_one

            return process.run(
                lambda: serve_one(settings, resource),
                name=process_name(resource),
                title=f"plugin {resource}",
                settings=settings,
            )
    raise UsageError("`devherd process` is for supervisord; start the service with `devherd run`")
