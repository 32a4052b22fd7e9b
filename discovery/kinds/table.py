"""Every kind. The config model, its schema, the helpers and the memory estimate follow from it."""

from chassis.names import Api
from chassis.process.memory import CLUSTER_CLIENT, DRA_DRIVER, Helper
from chassis.settings import Settings
from discovery.config.document import Value, entries_of, items_of, parse, value_of, with_value
from discovery.config.problems import Position
from discovery.config.source import ConfigText
from discovery.kinds import (
    generic,
    kubevirt,
    native,
    nvidia,
    rdma_shared,
    smarter,
    sriov,
    udev_manager,
)
from discovery.kinds.kind import HelperProcess, Kind

# In order of precedence. Borrowed kinds come first, so they offer what their own tools would.
KINDS: list[Kind] = [
    udev_manager.KIND,
    generic.KIND,
    smarter.KIND,
    kubevirt.KIND,
    sriov.KIND,
    rdma_shared.KIND,
    nvidia.KIND,
    native.KIND,
]


def helper_processes() -> dict[str, HelperProcess]:
    """By role."""
    return {kind.process.helper.role: kind.process for kind in KINDS if kind.process}


def helpers() -> dict[str, Helper]:
    """Every process that may run beside the plugins, by role."""
    of_kinds = (each.helper for each in helper_processes().values())
    return {each.role: each for each in (*of_kinds, DRA_DRIVER, CLUSTER_CLIENT)}


def adapted(text: ConfigText, settings: Settings | None) -> Value:
    """The config's document, with the command line's part put in."""
    document = parse(text)
    for kind in reversed(KINDS):  # A bare list has to be a mapping before --device joins it.
        document = kind.adapt(document, settings)
    if settings and document.is_mapping:
        flags = ("domain", "--domain", settings.domain), ("cdi", "--use-cdi", settings.use_cdi)
        for key, flag, given in flags:
            if given:
                document = with_value(document, key, Value(given, Position(flag)))
    return document


def least_needed(document: Value) -> tuple[int, list[Helper], bool]:
    """The plugins and helpers that any node needs for it, and whether hardware may add plugins."""
    plugins, roles, is_open = 0, set(), False
    for kind in KINDS:
        for key, sure in kind.keys.items():
            if (value := value_of(document, key)) is None or value.data is None:
                continue
            all_entries = [value] if value.is_mapping else items_of(value)
            entries = [each for each in all_entries if not value_of(each, "nodeSelector")]
            if any(_api_of(entry, document) == Api.DRA for entry in entries):
                roles.add(DRA_DRIVER.role)
            if kind.process and entries:
                roles.add(kind.process.helper.role)
            is_open |= (sure is None and bool(entries)) or entries != all_entries
            for entry in sure(value) if sure and entries else ():
                if value_of(entry, "nodeSelector"):
                    continue
                plugins += _api_of(entry, value, document) not in (Api.DRA, Api.VOLUME)
    return plugins, [each for role, each in helpers().items() if role in roles], is_open


def _api_of(*nested: Value) -> str:
    """The innermost `api` counts."""
    entries = (each for value in nested for each in entries_of(value) if each.key.lower() == "api")
    return str(next(filter(None, (each.value.data for each in entries)), "")).lower()
