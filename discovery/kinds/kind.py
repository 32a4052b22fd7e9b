"""The contract between discovery and a kind of hardware."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from chassis.process.memory import Helper
from chassis.settings import Settings
from discovery.config.document import Value, items_of

# Gives, from a key's value, the entries that each make a resource on any node.
Sure = Callable[[Value], list[Value]]
ONE_PER_ENTRY: Sure = items_of


@dataclass(frozen=True, kw_only=True)
class HelperProcess:
    """For a library that can hang. The keeper runs it while the config has a rule of its kind.

    Discovery makes its `follower` with the `Settings`. It calls `latest(questions)` at every turn
    of the loop, with those in the rules' `Needs`, so that must not wait. Rules find the result in
    `Hardware.reports[role]`. Commands call `for_command(questions)` instead, when the helper may
    not be running.
    """

    helper: Helper
    serve: str  # names an `async def serve(settings)`
    follower: str  # names a class


@dataclass(frozen=True, kw_only=True)
class Kind:
    """One line of the table.

    `devherd run` reads it to check the memory limit before it imports anything large. So a kind's
    `__init__` imports little, and names its code as `module:attribute`.

    `section` names a subclass of `Config` that adds the kind's top-level keys. `rules` names a
    function of that config and a `Context`, which gives the kind's `Rule`s in order of precedence.
    Discovery calls it at start and on each reload, if the config has one of `keys`. It may assume a
    valid config, and does no I/O.
    """

    # The keys that give resources. None where only the hardware can tell how many.
    keys: Mapping[str, Sure | None]
    section: str
    rules: str
    is_borrowed: bool = False  # from another tool, whose files may have keys that we do not know
    needs_domain: bool = True
    # Puts the other tool's ways of giving a config into our terms, before it is validated.
    adapt: Callable[[Value, Settings | None], Value] = lambda document, _: document
    process: HelperProcess | None = None
