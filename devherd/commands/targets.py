"""What the NAME in a command means."""

from dataclasses import dataclass

from chassis.errors import UsageError
from chassis.names import CLUSTER, DISCOVERY, DRA, PLUGINS, Api, process_name
from chassis.process.reports import read_report
from chassis.settings import RuntimeDirectory
from chassis.text import some_of, suggestion


@dataclass(frozen=True)
class Target:
    process: str
    resource: str | None = None


def find_target(name: str, runtime: RuntimeDirectory, processes: list[str]) -> Target:
    resources = read_report(runtime, DISCOVERY).get("content", {}).get("resources", {})
    others = sorted(set(processes).difference(map(process_name, resources)))
    if name in others:
        return Target(name)
    found = [each for each in resources if name in (each, process_name(each), each.split("/")[1])]
    if len(found) == 1 and (api := resources[found[0]]["api"]) != Api.DEVICE_PLUGIN:
        return Target(DRA if api == Api.DRA or DRA in processes else CLUSTER, found[0])
    if len(found) == 1:
        return Target(PLUGINS if PLUGINS in processes else process_name(found[0]), found[0])
    if name == CLUSTER and DRA in processes and not found:
        return Target(DRA)
    if found:
        raise UsageError(f"'{name}' could be {' or '.join(found)}; give the whole name")
    known = [*resources, *others]
    meant = suggestion(name, known) or suggestion(name, [each.rpartition("/")[2] for each in known])
    advice = f"did you mean '{meant}'?" if meant else f"there are {some_of(known, 8)}"
    raise UsageError(f"no resource or process is called '{name}'; {advice}")
