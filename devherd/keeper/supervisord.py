"""Talking to supervisord."""

import http.client
import socket
import xmlrpc.client
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

from supervisor.xmlrpc import Faults

from chassis.errors import UserError
from chassis.settings import RuntimeDirectory

SUPERVISOR_CONF = next(
    path
    for folder in Path(__file__).parents[1:3]  # The wheel has it in the package, a checkout above.
    if (path := folder / "supervisor.conf").exists()
)

_TIMEOUT = 5.0


class NotRunning(UserError):
    exit_code = 3


@dataclass(frozen=True)
class Program:
    name: str
    state: str  # supervisord's word for it
    pid: int  # 0 unless it runs
    log: Path


class _Connection(http.client.HTTPConnection):
    def __init__(self, path: Path) -> None:
        super().__init__("localhost")
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(_TIMEOUT)
        self.sock.connect(str(self._path))


class _Transport(xmlrpc.client.Transport):
    def __init__(self, connection: _Connection) -> None:
        super().__init__()
        self._unix_connection = connection

    def make_connection(self, host: object) -> http.client.HTTPConnection:
        return self._unix_connection


class Supervisord:
    """Each call has a connection of its own, so threads may share this."""

    def __init__(self, runtime: RuntimeDirectory) -> None:
        self._runtime = runtime

    def call(self, method: str, *arguments: object, ignoring: tuple[int, ...] = ()) -> Any:
        """None if it fails with a code in `ignoring`."""
        connection = _Connection(self._runtime.supervisor_socket)
        proxy = xmlrpc.client.ServerProxy("http://localhost", _Transport(connection))
        try:
            return getattr(proxy.supervisor, method)(*arguments)
        except xmlrpc.client.Fault as fault:
            if fault.faultCode in ignoring:
                return None
            if fault.faultCode == Faults.SHUTDOWN_STATE:
                raise NotRunning("devherd is stopping") from fault
            raise UserError(f"supervisord refused {method}: {fault.faultString}") from fault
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
