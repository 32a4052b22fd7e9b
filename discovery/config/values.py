"""The kinds of value that a config holds. Each error says how to write the value."""

import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from chassis.names import domain_fault, driver_fault, name_fault, resource_fault
from chassis.settings import parse_address
from discovery.config.patterns import Pattern
from discovery.config.slips import glob_doubt, padding_doubt, pattern_doubt
from discovery.hardware.globs import parse_glob

MAX_SHARES = 10_000

_SECONDS_IN = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}
_DURATION_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h)")


def _seconds(text: object) -> float:
    is_duration = isinstance(text, str) and not _DURATION_PART.sub("", text)
    parts = _DURATION_PART.findall(str(text)) if is_duration else []
    seconds = sum(float(number) * _SECONDS_IN[unit] for number, unit in parts)
    if seconds <= 0:
        raise ValueError("write a positive duration with its unit, such as 30s or 1m30s")
    return seconds


def _seconds_or_never(text: object) -> float:
    try:
        return 0.0 if str(text).lower() == "never" else _seconds(text)
    except ValueError as error:
        raise ValueError(f"{error}, or never") from None


def _free_of(fault_of: Callable[[str], str | None]) -> AfterValidator:
    def check(text: str) -> str:
        if fault := fault_of(text):
            raise ValueError(fault)
        return text

    return AfterValidator(check)


def _parsed_by(parse: Callable[[str], object]) -> AfterValidator:
    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)


def doubted(doubt_of: Callable[[Any], str | None]) -> AfterValidator:
    """The value stands. If `doubt_of` has something to say of it, that is a warning."""

    def check(value: object, info: ValidationInfo) -> object:
        if info.context and (advice := doubt_of(value)):
            info.context.doubt(info.field_name, value, advice)
        return value

    return AfterValidator(check)


def _permissions_fault(text: str) -> str | None:
    if text and set(text) <= set("rwm") and len(set(text)) == len(text):
        return None
    return "combine r (read), w (write) and m (mknod), such as rw"


def path_fault(text: str) -> str | None:
    if text.startswith("/") and text.isprintable() and ".." not in text.split("/"):
        return None
    return "write an absolute path without '..', such as /dev/zigbee"


def file_fault(text: str) -> str | None:
    return None if text and text.isprintable() else "write the path of a file"


def _usb_id(text: str) -> str:
    """As written: YAML would take 0403 for octal and 2838 for decimal."""
    if match := re.fullmatch(r"(?:0x)?([0-9a-f]{1,4})", text.strip().lower()):
        return match[1].zfill(4)
    raise ValueError("write up to four hex digits, as lsusb shows them, such as 0403")


def as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _if_text(change: Callable[[str], str]) -> BeforeValidator:
    return BeforeValidator(lambda value: change(value) if isinstance(value, str) else value)


AnyCase = _if_text(str.lower)
Trimmed = _if_text(str.strip)

UsbId = Annotated[str, AfterValidator(_usb_id)]
ListenAddress = Annotated[str, _parsed_by(parse_address)]
# In the borrowed dialects, 0 stands for "not given".
Count = Annotated[int, Field(ge=0, le=MAX_SHARES), AfterValidator(lambda count: count or 1)]
Duration = Annotated[float, BeforeValidator(_seconds, json_schema_input_type=str)]
DurationOrNever = Annotated[float, BeforeValidator(_seconds_or_never, json_schema_input_type=str)]
Domain = Annotated[str, _free_of(domain_fault)]
# As a Helm template gives an unset value.
DomainOrEmpty = Annotated[str, _free_of(lambda text: domain_fault(text) if text else None)]
DriverName = Annotated[str, _free_of(driver_fault)]
Name = Annotated[str, _free_of(name_fault)]
ResourceName = Annotated[str, _free_of(resource_fault)]
Glob = Annotated[str, _parsed_by(parse_glob), doubted(glob_doubt)]
Regex = Annotated[str, _parsed_by(Pattern), doubted(pattern_doubt)]
Padded = doubted(padding_doubt)
Permissions = Annotated[str, _free_of(_permissions_fault)]
AbsolutePath = Annotated[str, _free_of(path_fault)]
FilePath = Annotated[str, _free_of(file_fault)]
Shares = Annotated[int, Field(ge=1, le=MAX_SHARES)]
