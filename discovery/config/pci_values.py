"""The values by which configs name PCI functions."""

import re
from typing import Annotated

from pydantic import AfterValidator

from discovery.config.values import doubted

_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


def parse_numbers(text: str) -> list[range]:
    """VFs' numbers, such as 0,2-7."""
    matches = [_RANGE.fullmatch(part.strip()) for part in text.split(",")]
    ranges = [range(int(m[1]), int(m[2] or m[1]) + 1) if m else range(0) for m in matches]
    if not all(ranges):
        raise ValueError("write the VFs' numbers and rising ranges with commas, such as 0,2-7")
    return ranges


def is_among(number: str, ranges: list[range]) -> bool:
    return number.isdecimal() and any(int(number) in each for each in ranges)


def _numbers(text: str) -> str:
    parse_numbers(text)
    return text


def _pf_with_numbers(text: str) -> str:
    _, has_numbers, numbers = text.partition("#")
    if has_numbers:
        parse_numbers(numbers)
    return text


def _shaped(pattern: str, advice: str) -> AfterValidator:
    """The other plugins take any text, and match nothing with it."""
    return doubted(lambda text: None if re.fullmatch(pattern, text) else f"this matches {advice}")


_ADDRESS = r"(?i)[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
_WRITE_AN_ADDRESS = "nothing; write an address as `lspci -D` shows it, such as 0000:3b:00.0"

VfNumbers = Annotated[str, AfterValidator(_numbers)]
PfName = Annotated[str, AfterValidator(_pf_with_numbers)]
PfAddress = Annotated[PfName, _shaped(f"{_ADDRESS}(#.*)?", _WRITE_AN_ADDRESS)]
PciAddress = Annotated[str, _shaped(_ADDRESS, _WRITE_AN_ADDRESS)]
PciId = Annotated[
    str, _shaped("[0-9a-fA-F]{4}", "nothing; write four hex digits, as `lspci -n` shows them")
]
LinkType = Annotated[str, _shaped("(?i)ether|infiniband", "nothing; write ether or infiniband")]
