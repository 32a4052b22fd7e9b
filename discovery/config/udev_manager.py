"""udev-manager's lists."""

from pydantic import field_validator

from discovery.config.section import BorrowedSection
from discovery.config.values import Domain, Regex
from discovery.patterns import Pattern


class Partitions(BorrowedSection):
    matcher: Regex
    domain: Domain | None = None

    @field_validator("matcher")
    @classmethod
    def _one_group_at_most(cls, matcher: str) -> str:
        if Pattern(matcher).group_count > 1:
            raise ValueError("only the label may be a group; write the others as (?:...)")
        return matcher
