"""The IDs of a shared unit. They are made only once the catalog has found room for them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any


def _appended(stem: str, number: int) -> str:
    return f"{stem}{number}"


@dataclass(frozen=True)
class Shares(Sequence[str]):
    stem: str
    numbers: range
    make: Callable[[str, int], str] = _appended

    @cached_property
    def made(self) -> tuple[str, ...]:
        return tuple(self)

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[str]:
        return (self.make(self.stem, number) for number in self.numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return replace(self, numbers=self.numbers[index])
        return self.make(self.stem, self.numbers[index])
