"""A stand-in for the kubelet's plugin watcher, and its calls to the DRA drivers that it finds."""

import contextlib
import threading

import grpc

from protos import dra_pb2, drahealth_pb2
from protos import pluginregistration_pb2 as api
from protos.pluginregistration_pb2_grpc import RegistrationStub
from tests.rigs.waiting import PATIENCE, wait_until

_POLL = 0.02
# The real deadlines are shorter, and a busy test machine would miss them.
_DEADLINE = 30 * PATIENCE


def dial(path):
    # Or a new channel would inherit an old one's connection and back-off.
    return grpc.insecure_channel(f"unix:{path}", [("grpc.use_local_subchannel_pool", 1)])


def get_info(path):
    with dial(path) as channel:
        return RegistrationStub(channel).GetInfo(api.InfoRequest(), timeout=_DEADLINE)


class HealthStream:
    def __init__(self, channel, version):
        self.reports = []  # each a DeviceHealth by device name
        self._call = channel.unary_stream(
            f"/{version}.DRAResourceHealth/NodeWatchResources",
            drahealth_pb2.NodeWatchResourcesRequest.SerializeToString,
            drahealth_pb2.NodeWatchResourcesResponse.FromString,
        )(drahealth_pb2.NodeWatchResourcesRequest())
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with contextlib.suppress(grpc.RpcError):
            for report in self._call:
                self.reports.append({each.device.device_name: each for each in report.devices})

    def wait_for(self, name, health):
        def latest():
            device = self.reports[-1].get(name) if self.reports else None
            return device and device.health == health and device

        return wait_until(latest, lambda: f"{name} to have health {health}: {self.reports[-1:]}")


class Driver:
    """One registered instance."""

    def __init__(self, socket, info):
        self.socket, self.info = socket, info
        self.endpoint = info.endpoint or socket
        self._connect()

    def _connect(self):
        self._channel = dial(self.endpoint)
        self.health = self.watch_health("v1alpha1")

    def reconnect(self):
        """As after half an hour of idleness."""
        self.close()
        self._connect()

    def close(self):
        self._channel.close()

    def is_alive(self):
        """A killed one stays registered until its successor removes the socket."""
        try:
            return bool(get_info(self.socket))
        except grpc.RpcError:
            return False

    def watch_health(self, version):
        return HealthStream(self._channel, version)

    def prepare(self, *claims, version="v1"):
        """The answers by UID."""
        return self._ask("NodePrepareResources", claims, version)

    def unprepare(self, *claims, version="v1"):
        return self._ask("NodeUnprepareResources", claims, version)

    def _ask(self, method, claims, version):
        request = getattr(dra_pb2, f"{method}Request")
        answers = self._channel.unary_unary(
            f"/k8s.io.kubelet.pkg.apis.dra.{version}.DRAPlugin/{method}",
            request.SerializeToString,
            getattr(dra_pb2, f"{method}Response").FromString,
        )(request(claims=claims), timeout=45 * PATIENCE).claims
        assert set(answers) == {claim.uid for claim in claims}, "one answer for each claim"
        return dict(answers)


class PluginWatcher:
    def __init__(self, kubelet_root):
        self.directory = kubelet_root / "plugins_registry"
        self.refusal = ""  # While set, drivers are told that they are not registered.
        self.refused = []  # sockets
        self.drivers = []  # those registered now, oldest first
        self._thread = None

    def start(self):
        self.directory.mkdir(parents=True, exist_ok=True)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, args=[self._stopping], daemon=True)
        self._thread.start()

    def stop_watching(self):
        """Connections stay open."""
        if self._thread:
            self._stopping.set()
            self._thread.join()

    def close(self):
        self.stop_watching()
        self._keep([])

    def wait_for_driver(self, *, other_than=()):
        """The latest, which is the one that the kubelet calls."""
        newer = wait_until(
            lambda: [each for each in self.drivers if each not in other_than], "a registration"
        )
        return newer[-1]

    def sockets(self):
        """Also those with a dot, which the kubelet ignores."""
        with contextlib.suppress(FileNotFoundError):
            return {path for path in self.directory.iterdir() if path.is_socket()}
        return set()

    def _watch(self, stopping):
        # A thread for each socket, since a frozen driver must not hold up its successor.
        greeted = set()
        while not stopping.wait(_POLL):
            present = {path for path in self.sockets() if not path.name.startswith(".")}
            self._keep(present)
            for path in present - greeted:
                threading.Thread(target=self._greet, args=[path, stopping], daemon=True).start()
            greeted = present

    def _keep(self, sockets):
        for driver in [each for each in self.drivers if each.socket not in sockets]:
            self.drivers.remove(driver)
            driver.close()

    def _greet(self, path, stopping):
        while path.exists() and not stopping.is_set():
            try:
                return self._shake_hands(path, stopping)
            except grpc.RpcError:
                stopping.wait(0.1)
        return None

    def _shake_hands(self, path, stopping):
        info, refusal = get_info(path), self.refusal
        if info.type != "DRAPlugin":
            refusal = f"no handler for plugin type {info.type}"
        status = api.RegistrationStatus(plugin_registered=not refusal, error=refusal)
        if refusal:
            self.refused.append(path)
        with dial(path) as channel:
            RegistrationStub(channel).NotifyRegistrationStatus(status, timeout=_DEADLINE)
        if not refusal and not stopping.is_set():
            self.drivers.append(Driver(path, info))
