"""Asking discovery: a line of JSON with a request and its arguments, and one line back."""

import json
import socket
from typing import Any

from chassis.errors import UsageError, UserError
from chassis.settings import RuntimeDirectory

Answer = dict[str, Any]
PATIENCE = 60.0
REFUSAL = "refusal"


class NoAnswer(UserError):
    pass


def ask_discovery(
    runtime: RuntimeDirectory,
    request: str,
    arguments: Answer | None = None,
    patience: float = PATIENCE,
) -> Answer:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(patience)
            connection.connect(str(runtime.requests))
            connection.sendall(json.dumps([request, arguments or {}]).encode() + b"\n")
            with connection.makefile("rb") as lines:
                answer: Answer = json.loads(lines.readline())
    except (OSError, ValueError) as error:
        raise NoAnswer("discovery does not answer; see `devherd logs discovery`") from error
    if refusal := answer.get(REFUSAL):
        text, is_usage = refusal
        raise (UsageError if is_usage else UserError)(text)
    return answer
