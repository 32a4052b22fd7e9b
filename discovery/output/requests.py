"""Discovery's request socket: a line of JSON with a request and a name, and one back."""

import asyncio
import contextlib
import json
import socket
from collections.abc import Awaitable, Callable
from typing import Any

from chassis.errors import UsageError, UserError
from chassis.settings import RuntimeDirectory

Answer = dict[str, Any]
_PATIENCE = 60.0
_REFUSAL = "refusal"


async def answer_requests(
    runtime: RuntimeDirectory, answer: Callable[[str, str], Awaitable[Answer]]
) -> None:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError):
            async with asyncio.timeout(_PATIENCE):
                request, name = json.loads(await reader.readline())
                try:
                    answered = await answer(request, name)
                except UsageError as error:
                    answered = {_REFUSAL: str(error)}
                writer.write(json.dumps(answered).encode() + b"\n")
                await writer.drain()

    server = await asyncio.start_unix_server(serve, runtime.requests)
    try:
        await asyncio.get_running_loop().create_future()
    finally:
        server.close()
        runtime.requests.unlink(missing_ok=True)


def ask_discovery(runtime: RuntimeDirectory, request: str, name: str = "") -> Answer:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_PATIENCE)
            connection.connect(str(runtime.requests))
            connection.sendall(json.dumps([request, name]).encode() + b"\n")
            with connection.makefile("rb") as lines:
                answer: Answer = json.loads(lines.readline())
    except (OSError, ValueError) as error:
        raise UserError("discovery does not answer; see `devherd logs discovery`") from error
    if _REFUSAL in answer:
        raise UsageError(answer[_REFUSAL])
    return answer
