"""`devherd process ROLE`: what supervisord runs. Each role imports only its own code."""

from chassis import process
from chassis.errors import UsageError
from chassis.names import DISCOVERY, KEEPER, process_name, resource_fault
from chassis.settings import Settings


def run_role(arguments: list[str]) -> int:
    settings = Settings.resolve()
    match arguments:
        case ["discovery"]:
            from discovery.main import serve as discover

            return process.run(
                lambda: discover(settings), name=DISCOVERY, title=DISCOVERY, settings=settings
            )
        case ["keeper"]:
            from devherd.keeper.main import serve as keep

            return process.run(lambda: keep(settings), name=KEEPER, title=KEEPER, settings=settings)
        case ["plugin", resource] if not resource_fault(resource):
            from plugins.device.main import serve

            return process.run(
                lambda: serve(settings, resource),
                name=process_name(resource),
                title=f"plugin {resource}",
                settings=settings,
            )
    raise UsageError("`devherd process` is for supervisord; start the service with `devherd run`")
