"""smarter-device-manager's list, as a whole file or under `smarterDevices`."""

from chassis.settings import Settings
from chassis.text import suggestion
from discovery.config.document import Entry, Value, entries_of, items_of
from discovery.kinds.kind import Kind

KEY = "smarterDevices"
_ITS_KEYS = ("devicematch", "nummaxdevices")


def _under_our_key(document: Value, _: Settings | None) -> Value:
    """Its file is a bare list. A list of anything else stays a mistake."""
    if document.is_mapping or not isinstance(document.data, list):
        return document
    keys = (entry.key.lower() for item in items_of(document) for entry in entries_of(item))
    if document.data and not any(suggestion(key, _ITS_KEYS) for key in keys):
        return document
    return Value([Entry(KEY, document.position, document)], document.position, is_mapping=True)


KIND = Kind(
    keys={KEY: None},
    section=f"{__name__}.config:SmarterConfig",
    rules=f"{__name__}.rules:rules",
    is_borrowed=True,
    needs_domain=False,
    adapt=_under_our_key,
)
