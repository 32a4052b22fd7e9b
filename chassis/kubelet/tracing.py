"""A debug line when each gRPC call begins and ends, with a number that joins the two."""

import contextlib
import itertools
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import grpc
from loguru import logger

from chassis.process import logs

_numbers = itertools.count(1)


@contextlib.contextmanager
def traced(method: str, begun: str = "call sent") -> Iterator[None]:
    if not logs.shows_debug():  # Nor in a command, whose log would go to the terminal.
        yield
        return
    log = logger.bind(method=method.rpartition(".")[2], call=next(_numbers))
    log.debug(begun)
    try:
        yield
    except BaseException as error:
        log.debug("call failed", error=type(error).__name__)
        raise
    log.debug("call answered")


def interceptors() -> list[Any]:
    """For a server. None unless the log would show them, as each costs every call some time."""
    return [_Tracer()] if logs.shows_debug() else []


class _Tracer(grpc.aio.ServerInterceptor):
    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        if (handler := await continuation(handler_call_details)) is None:
            return None

        kind = "unary_stream" if handler.response_streaming else "unary_unary"

        async def answer(request: object, context: object) -> object:
            """Our streams write to their context, so they are plain coroutines too."""
            with traced(handler_call_details.method, "call received"):
                return await getattr(handler, kind)(request, context)

        return handler._replace(**{kind: answer})
