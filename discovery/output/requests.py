"""Discovery's end of `chassis.requests`. It does the work, so that commands can stay small."""

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable, Mapping

from chassis.errors import UsageError, UserError
from chassis.requests import PATIENCE, REFUSAL, Answer
from chassis.settings import RuntimeDirectory

Handler = Callable[..., Awaitable[Answer]]


async def answer_requests(runtime: RuntimeDirectory, handlers: Mapping[str, Handler]) -> None:
    # One of each kind at a time, since an answer can be large.
    turns = {request: asyncio.Lock() for request in handlers}

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError):
            async with asyncio.timeout(PATIENCE):
                request, arguments = json.loads(await reader.readline())
                async with turns[request]:
                    try:
                        answer = await handlers[request](**arguments)
                    except UserError as error:
                        answer = {REFUSAL: [str(error), isinstance(error, UsageError)]}
                    writer.writelines([json.dumps(answer).encode(), b"\n"])
                await writer.drain()

    server = await asyncio.start_unix_server(serve, runtime.requests)
    try:
        await asyncio.get_running_loop().create_future()
    finally:
        server.close()
        runtime.requests.unlink(missing_ok=True)
