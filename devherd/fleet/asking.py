"""Asking many nodes side by side, and keeping account of those that do not answer."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from chassis.text import printable, some_of
from devherd.fleet.instances import Instance
from devherd.fleet.kubectl import CannotAsk, Kubectl, Object, Output

INCOMPLETE = 4  # the exit code when some nodes answered and others did not
_KILLED = 137
_NAMED_IN_PROGRESS = 2
_PROGRESS_WIDTH = 78

T = TypeVar("T")


@dataclass
class Survey(Generic[T]):
    answers: dict[Instance, T] = field(default_factory=dict)
    unanswered: dict[Instance, str] = field(default_factory=dict)  # why

    def described_silence(self) -> list[Object]:
        return [{**each.described(), "reason": why} for each, why in self.unanswered.items()]

    def conclude(self, exit_code: int = 0) -> int:
        """Names every node that did not answer. `exit_code` stands only if there is none."""
        by_reason = defaultdict(list)
        for instance, reason in self.unanswered.items():
            by_reason[reason].append(instance.title)
        for reason, titles in by_reason.items():
            tell(f"no answer from {', '.join(titles)}: {reason}")
        if not self.unanswered:
            return exit_code
        return INCOMPLETE if self.answers else CannotAsk.exit_code


def tell(text: str) -> None:
    """On stderr, so that it stays out of pipes, and after all that has been printed."""
    sys.stdout.flush()
    print(printable(text), file=sys.stderr, flush=True)


def ask_all(
    instances: Sequence[Instance], ask: Callable[[Instance], T], parallel: int
) -> Survey[T]:
    """`ask` raises `CannotAsk` for a node that gives no answer. The order stays as given."""
    survey, pool = Survey[T](), ThreadPoolExecutor(parallel)
    try:
        calls = {pool.submit(ask, each): each for each in instances}
        waiting = dict(calls)
        _show_progress(len(calls), list(waiting.values()))
        for call in as_completed(calls):
            del waiting[call]
            _show_progress(len(calls), list(waiting.values()))
    finally:
        _show_progress(len(instances), [])
        pool.shutdown(wait=False, cancel_futures=True)  # Closing the Kubectl ends the rest.
    for call, instance in calls.items():
        try:
            survey.answers[instance] = call.result()
        except CannotAsk as error:
            survey.unanswered[instance] = str(error)
    return survey


def _show_progress(total: int, waiting: list[Instance]) -> None:
    if sys.stderr.isatty():
        names = some_of([each.node for each in waiting], _NAMED_IN_PROGRESS)
        text = f"asked {total - len(waiting)} of {total}; waiting for {names}" if waiting else ""
        line = printable(text)[:_PROGRESS_WIDTH].ljust(_PROGRESS_WIDTH)
        print(f"\r{line}\r", end="", file=sys.stderr, flush=True)


def run_devherd(kubectl: Kubectl, instance: Instance, *words: str) -> Output:
    """The command's answer, which may be "no" (exit code 1) or "I know no such name" (2)."""
    if trouble := instance.node_trouble or instance.pod_trouble:
        raise CannotAsk(trouble)
    output = kubectl.execute(instance.target, ["devherd", *words])
    if output.code == _KILLED:
        raise CannotAsk("the command was killed in devherd's pod, probably for lack of memory")
    if output.code not in (0, 1, 2) or (output.code == 1 and not output.stdout):
        raise CannotAsk(output.complaint.removeprefix("devherd: "))
    return output
