"""What is wrong with a config, and where."""

from dataclasses import dataclass, field

from chassis.errors import UsageError
from chassis.text import counted, printable

NO_CONFIG = "no config"  # in place of a file's name
_MOST_SHOWN = 50
_LONGEST_VALUE = 60


@dataclass(frozen=True, order=True)
class Position:
    file: str
    line: int = 1
    column: int = 1

    def __str__(self) -> str:
        return self.file if self.file == NO_CONFIG else f"{self.file}:{self.line}:{self.column}"


@dataclass(frozen=True, order=True)
class Problem:
    position: Position
    text: str
    summary: str = field(default="a key in the config is ignored", compare=False)  # for the log

    def __str__(self) -> str:
        return printable(f"{self.position}: {self.text}")


class ConfigError(UsageError):
    def __init__(self, *problems: Problem) -> None:
        self.problems = sorted(set(problems))
        super().__init__("; ".join(self.lines))

    @property
    def lines(self) -> list[str]:
        lines = [str(problem) for problem in self.problems[:_MOST_SHOWN]]
        if len(self.problems) > _MOST_SHOWN:
            lines.append(f"and {counted(len(self.problems) - _MOST_SHOWN, 'more error')}")
        return lines


def quoted(value: str) -> str:
    cut = value if len(value) <= _LONGEST_VALUE else f"{value[:_LONGEST_VALUE]}..."
    return f"'{cut}'"
