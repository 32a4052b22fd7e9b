"""The error that the operator can fix."""


class UserError(Exception):
    """Shown as its message alone, never as a traceback."""

    exit_code = 1

    @property
    def lines(self) -> list[str]:
        return [f"devherd: {self}"]


class UsageError(UserError):
    """A bad option or config."""

    exit_code = 2
