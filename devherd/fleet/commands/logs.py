"""`kubectl devherd logs [-f] [NAME]`: the nodes' logs as one.

It reads the containers' logs. `devherd logs -f` under `kubectl exec` would live on in each pod
after the user has left, and could not show why a container has crashed.
"""

import argparse
import json
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable

from chassis.errors import UsageError
from chassis.names import process_name
from chassis.text import printable, suggestion
from devherd.commands.views.terminal import DIM, RED, YELLOW, paint
from devherd.fleet.asking import Survey, ask_all, tell
from devherd.fleet.instances import Instance, running_fleet
from devherd.fleet.kubectl import CannotAsk, Kubectl, Object, last_line

_COLOURS = {"error": RED, "warning": YELLOW, "debug": DIM}
_STANDARD_FIELDS = ("time", "level", "process", "message")
_SHOWN_APART = (*_STANDARD_FIELDS, "resource", "traceback", "node", "release")
_MOST_UNPRINTED = 1000  # lines, while a pager holds us up


def main(kubectl: Kubectl, arguments: argparse.Namespace) -> int:
    instances = running_fleet(kubectl, arguments).instances
    options = [f"--tail={arguments.tail}", *["--previous"] * arguments.previous]
    options += [f"--since={arguments.since}"] * bool(arguments.since)
    is_readable = arguments.output == "text" or (sys.stdout.isatty() and not arguments.output)
    if arguments.follow:
        return _follow(kubectl, instances, options, arguments, is_readable=is_readable)

    def read(instance: Instance) -> list[Object]:
        if instance.node_trouble:
            raise CannotAsk(instance.node_trouble)
        lines = kubectl.read("logs", "--timestamps", *options, *instance.target).split("\n")
        return [_record(instance, line) for line in lines if line]

    survey = ask_all(instances, read, arguments.parallel)
    records = [(each, instance) for instance, log in survey.answers.items() for each in log]
    wanted = [each for each in records if _concerns(each[0], arguments.name)]
    for record, instance in sorted(wanted, key=lambda each: each[0]["time"]):
        print(_readable(record, instance) if is_readable else json.dumps(record))
    if records and not wanted:
        meant = suggestion(arguments.name, {name for each, _ in records for name in _names(each)})
        advice = f"did you mean '{meant}'?" if meant else "a larger --tail reads further back"
        tell(f"no recent line concerns '{arguments.name}'; {advice}")
    return survey.conclude()


def _follow(
    kubectl: Kubectl,
    instances: list[Instance],
    options: list[str],
    arguments: argparse.Namespace,
    *,
    is_readable: bool,
) -> int:
    if len(instances) > arguments.parallel:
        raise UsageError(
            f"following {len(instances)} logs takes as many kubectl processes; choose nodes with "
            f"--node or --selector, or allow it with --parallel {len(instances)}"
        )
    # A record, or at the end of a log the reason why it broke off, if it did.
    news: queue.Queue[tuple[Instance, Object | str]] = queue.Queue(_MOST_UNPRINTED)

    def listen(instance: Instance) -> None:
        failure = instance.node_trouble
        try:
            for line in () if failure else _stream(kubectl, [*options, *instance.target]):
                news.put((instance, _record(instance, line)))
        except (CannotAsk, OSError) as error:
            failure = str(error)
        finally:
            news.put((instance, failure))

    for instance in instances:
        threading.Thread(target=listen, args=[instance], daemon=True).start()
    ended = Survey[None]()
    while len(ended.answers) + len(ended.unanswered) < len(instances):
        try:
            instance, item = news.get(timeout=1)  # On Windows, Ctrl-C does not end a wait.
        except queue.Empty:
            continue
        if isinstance(item, str):
            tell(f"the log of {instance.title} has ended" + f": {item}" * bool(item))
            if item:
                ended.unanswered[instance] = item
            else:
                ended.answers[instance] = None
        elif _concerns(item, arguments.name):
            print(_readable(item, instance) if is_readable else json.dumps(item), flush=True)
    return ended.conclude()


def _stream(kubectl: Kubectl, options: list[str]) -> Iterable[str]:
    words = ["logs", "--timestamps", "--follow", *options]
    # A pipe that nobody reads would fill up under --v.
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as errors,
        kubectl.started(words, stdin=subprocess.DEVNULL, stderr=errors) as process,
    ):
        yield from (line.rstrip("\n") for line in process.stdout or ())
        if process.wait():
            errors.seek(0)
            raise CannotAsk(last_line(errors.read()) or f"exit code {process.returncode}")


def _record(instance: Instance, line: str) -> Object:
    """A line that is not devherd's JSON, such as a refusal to start, becomes a message."""
    time, _, text = line.partition(" ")
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict) or not all(
        isinstance(record.get(key), str) for key in _STANDARD_FIELDS
    ):
        record = {"time": time, "level": "warning", "process": "devherd", "message": text}
        record["stray"] = True
    return {**record, "node": instance.node, "release": f"{instance.namespace}/{instance.release}"}


def _names(record: Object) -> set[str]:
    """A resource's story includes what discovery and supervisord say of it."""
    names = {str(record[key]) for key in ("resource", "process", "program") if key in record}
    # A plugin process is called DOMAIN_NAME.
    return names | {name.replace("/", "_").partition("_")[2] or name for name in names}


def _concerns(record: Object, name: str | None) -> bool:
    return name is None or not _names(record).isdisjoint((name, process_name(name)))


def _readable(record: Object, instance: Instance) -> str:
    level, subject = record["level"], record.get("resource") or record["process"]
    extras = " ".join(
        f"{key}={json.dumps(value, ensure_ascii=False) if ' ' in str(value) else value}"
        for key, value in record.items()
        if key not in _SHOWN_APART
    )
    parts = (
        paint(printable(record["time"][5:23].replace("T", " ")), DIM),
        printable(instance.title),
        paint(printable(f"{level.upper():7}"), _COLOURS.get(level, "")),
        printable(f"{subject}: {record['message']}"),
        paint(printable(extras), DIM) if extras else "",
    )
    traceback = map(printable, str(record.get("traceback", "")).splitlines())
    return "\n    ".join([" ".join(parts).rstrip(), *traceback])
