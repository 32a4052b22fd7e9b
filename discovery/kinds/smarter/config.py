"""smarter-device-manager's entries."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from discovery.config.patterns import Pattern
from discovery.config.schema import Config
from discovery.config.section import BorrowedSection, Offered
from discovery.config.slips import pattern_doubt
from discovery.config.values import MAX_SHARES, doubted

_FROM_THE_ROOT = re.compile(r"\^?\\?/dev\\?/")


def _pattern(text: str) -> str:
    if not text:  # As an unset template value renders.
        raise ValueError("that would match all of /dev; write a pattern such as ^fuse$")
    return Pattern(text).text


def _doubt(text: str) -> str | None:
    if start := _FROM_THE_ROOT.match(text):
        return f"paths are matched without their /dev/; write '^{text[start.end() :]}'"
    # Without an anchor after it, a star that was meant as a glob's does no harm.
    return None if text.endswith("*") and text.count("*") == 1 else pattern_doubt(text)


class SmarterDevice(BorrowedSection, Offered):
    devicematch: Annotated[str, AfterValidator(_pattern), doubted(_doubt)] = Field(
        description="A regular expression. Each path below /dev that it is found in is a resource."
    )
    nummaxdevices: int = Field(
        0, ge=0, le=MAX_SHARES, description="How many pods can have each of them at once."
    )

    @model_validator(mode="after")
    def _doubt_no_shares(self, info: ValidationInfo) -> Self:
        if info.context and not self.nummaxdevices:
            advice = "what it matches is not offered; give the entry a 'nummaxdevices' of 1 or more"
            info.context.doubt("devicematch", self.devicematch, advice)
        return self


class SmarterConfig(Config):
    smarter_devices: list[SmarterDevice] = Field([], alias="smarterDevices")
