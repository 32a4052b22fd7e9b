"""What the NAME in a command means."""

from dataclasses import dataclass

from chassis.errors import UsageError
from chassis.names import DISCOVERY, process_name
from chassis.reports import read_report
from chassis.settings import RuntimeDirectory
from chassis.text import some_of, suggestion


@dataclass(frozen=True)
class Target:
    process: str
    resource: str | None = None


def find_target(name: str, runtime: RuntimeDirectory, processes: list[str]) -> Target:
    resources = list(read_report(runtime, DISCOVERY).get("content", {}).get("resources", ()))
    plugins = {process_name(resource): resource for resource in resources}
    for process in processes:
        if name in (process, plugins.get(process)):
            return Target(process, plugins.get(process))
    by_short_name = [resource for resource in resources if resource.partition("/")[2] == name]
    if len(by_short_name) == 1:
        return Target(process_name(by_short_name[0]), by_short_name[0])
    if by_short_name:
        raise UsageError(f"'{name}' could be {' or '.join(by_short_name)}; give the whole name")
    known = [plugins.get(process, process) for process in processes]
    meant = suggestion(name, known) or suggestion(name, [each.rpartition("/")[2] for each in known])
    advice = f"did you mean '{meant}'?" if meant else f"there are {some_of(known, 8)}"
    raise UsageError(f"no resource or process is called '{name}'; {advice}")
