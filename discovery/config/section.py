"""The base of every mapping in a config."""

from typing import ClassVar

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    # The tools that we replace ignore unknown keys, so their users' files have some.
    tolerates_unknown_keys: ClassVar[bool] = False


class BorrowedSection(Section):
    """A section in another tool's dialect."""

    tolerates_unknown_keys = True
