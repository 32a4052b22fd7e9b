"""Talking to supervisord."""

import http.client
import socket
import struct
import time
import xmlrpc.client
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

from chassis.errors import UserError
from chassis.process.stalls import Stall, cpu_seconds, wait_for_answer, wants_cpu
from chassis.settings import RuntimeDirectory

SUPERVISOR_CONF = next(
    path
    for folder in Path(__file__).parents[1:3]  # The wheel has it in the package, a checkout above.
    if (path := folder / "supervisor.conf").exists()
)

_LONGEST_WAIT = 120.0  # for one that is only short of CPU
_MOST_CPU = 3.0  # seconds. One that has had as much without a turn of its loop is spinning.
_PEER = struct.Struct("3i")  # pid, uid and gid


class NotRunning(UserError):
    exit_code = 3


@dataclass(frozen=True)
class Program:
    name: str
    state: str  # supervisord's word for it
    pid: int  # 0 unless it runs
    log: Path


class _Connection(http.client.HTTPConnection):
    def __init__(self, runtime: RuntimeDirectory, stalled_after: float) -> None:
        super().__init__("localhost")
        self._runtime = runtime
        self._stalled_after = stalled_after

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(_LONGEST_WAIT)
        self.sock.connect(str(self._runtime.supervisor_socket))

    def getresponse(self) -> http.client.HTTPResponse:
        pid, _, _ = _PEER.unpack(
            self.sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER.size)
        )
        spins_after = cpu_seconds(pid) + _MOST_CPU
        stall = Stall(
            lambda: wants_cpu(pid) and cpu_seconds(pid) < spins_after, self._runtime.pulse(pid)
        )
        deadline = time.monotonic() + _LONGEST_WAIT
        wait_for_answer(
            self.sock, lambda: stall.seconds() > self._stalled_after or time.monotonic() > deadline
        )
        return super().getresponse()


class _Transport(xmlrpc.client.Transport):
    def __init__(self, connection: _Connection) -> None:
        super().__init__()
        self._unix_connection = connection

    def make_connection(self, host: object) -> http.client.HTTPConnection:
        return self._unix_connection


def _unless_ignored(method: str, fault: str, ignoring: tuple[str, ...]) -> Any:
    if (name := fault.partition(":")[0]) in ignoring:
        return None
    if name == "SHUTDOWN_STATE":
        raise NotRunning("devherd is stopping")
    raise UserError(f"supervisord refused {method}: {fault}")


class Supervisord:
    """Each call has a connection of its own, so threads may share this."""

    def __init__(self, runtime: RuntimeDirectory, *, stalled_after: float = 5.0) -> None:
        self._runtime = runtime
        self._stalled_after = stalled_after

    def call(self, method: str, *arguments: object, ignoring: tuple[str, ...] = ()) -> Any:
        """None if it fails with a fault named in `ignoring`."""
        return self._attempt(method, ignoring, lambda p: getattr(p.supervisor, method)(*arguments))

    def call_for_each(
        self, method: str, names: list[str], *, ignoring: tuple[str, ...]
    ) -> list[Any]:
        """In one request, as each takes supervisord several walks over all its processes."""
        calls = [{"methodName": f"supervisor.{method}", "params": [name]} for name in names]
        results = self._attempt(method, (), lambda proxy: proxy.system.multicall(calls))
        return [
            _unless_ignored(method, each["faultString"], ignoring) if type(each) is dict else each
            for each in results
        ]

    def _attempt(self, method: str, ignoring: tuple[str, ...], send: Callable[[Any], Any]) -> Any:
        connection = _Connection(self._runtime, self._stalled_after)
        try:
            return send(xmlrpc.client.ServerProxy("http://localhost", _Transport(connection)))
        except xmlrpc.client.Fault as fault:
            return _unless_ignored(method, fault.faultString, ignoring)
        except PermissionError as error:
            raise UserError(f"no permission to open {self._runtime}; try as root") from error
        except TimeoutError as error:
            raise NotRunning(f"supervisord in {self._runtime} does not answer") from error
        except (OSError, http.client.HTTPException, ExpatError) as error:
            raise NotRunning(
                f"devherd is not running (runtime directory {self._runtime})"
            ) from error
        finally:
            connection.close()

    def programs(self) -> dict[str, Program]:
        return {
            info["name"]: Program(
                info["name"], info["statename"], info["pid"], Path(info["stdout_logfile"])
            )
            for info in self.call("getAllProcessInfo")
        }
