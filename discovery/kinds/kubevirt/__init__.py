"""KubeVirt's `permittedHostDevices`."""

from dataclasses import replace

from discovery.config.document import Value, entries_of, items_of, value_of
from discovery.kinds.kind import Kind

_KEY = "permittedHostDevices"


def _out_of_kubevirt_resource(document: Value, _: object) -> Value:
    """The whole resource will do, as `kubectl get` prints it."""
    if (kind := value_of(document, "kind")) is None or kind.data != "KubeVirt":
        return document
    nothing = Value(None, document.position)
    configuration = value_of(value_of(document, "spec") or nothing, "configuration") or nothing
    return replace(document, data=[e for e in entries_of(configuration) if e.key == _KEY])


def _served(permitted: Value) -> list[Value]:
    """An entry for each resource that virt-handler leaves to us."""
    by_name = {
        str(name.data): entry
        for of_one_bus in entries_of(permitted)
        for entry in items_of(of_one_bus.value)
        if (name := value_of(entry, "resourceName"))
        if (flag := value_of(entry, "externalResourceProvider"))
        and str(flag.data).lower() == "true"
    }
    return list(by_name.values())


KIND = Kind(
    keys={_KEY: _served},
    section=f"{__name__}.config:KubeVirtConfig",
    rules=f"{__name__}.rules:rules",
    is_borrowed=True,
    adapt=_out_of_kubevirt_resource,
)
