"""Discovery's request socket: a line that says `explain` or `reload`, and a line of JSON back."""

import asyncio
import contextlib
import json
import socket
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from chassis.errors import UserError
from chassis.settings import RuntimeDirectory

Answer = dict[str, Any]
_PATIENCE = 60.0


async def answer_requests(
    runtime: RuntimeDirectory, handlers: Mapping[str, Callable[[], Awaitable[Answer]]]
) -> None:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError):
            async with asyncio.timeout(_PATIENCE):
                if handler := handlers.get((await reader.readline()).decode().strip()):
                    writer.write(json.dumps(await handler()).encode() + b"\n")
                    await writer.drain()

    server = await asyncio.start_unix_server(serve, runtime.requests)
    try:
        await asyncio.get_running_loop().create_future()
    finally:
        server.close()
        runtime.requests.unlink(missing_ok=True)


def ask_discovery(runtime: RuntimeDirectory, request: str) -> Answer:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_PATIENCE)
            connection.connect(str(runtime.requests))
            connection.sendall(f"{request}\n".encode())
            with connection.makefile("rb") as lines:
                answer: Answer = json.loads(lines.readline())
    except (OSError, ValueError) as error:
        raise UserError("discovery does not answer; see `devherd logs discovery`") from error
    return answer
