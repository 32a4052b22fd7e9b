"""Running a command on a terminal."""

import contextlib
import os
import subprocess
import termios


def run_on_terminal(command, environment, columns=100):
    """The exit code, and what the terminal received."""
    screen, keyboard = os.openpty()
    termios.tcsetwinsize(keyboard, (40, columns))
    inherited = {k: v for k, v in environment.items() if k not in ("COLUMNS", "LINES")}
    with subprocess.Popen(
        command,
        env={**inherited, "TERM": "xterm"},
        stdin=keyboard,
        stdout=keyboard,
        stderr=keyboard,
    ) as process:
        os.close(keyboard)
        received = b""
        with contextlib.suppress(OSError):  # EIO is how a pty says that the other end has closed.
            while data := os.read(screen, 4096):
                received += data
    os.close(screen)
    return process.returncode, received.decode().replace("\r\n", "\n")
