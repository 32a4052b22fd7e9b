"""Network interfaces in the test process's own network namespace."""

import fcntl
import os
import struct

from tests.rigs.machine import run

_TUNSETIFF, _TUNSETCARRIER, _IFF_TAP = 0x400454CA, 0x400454E2, 2


class Links:
    """Each is one end of a veth pair, so that the other end can take its carrier away."""

    def __init__(self):
        self._peers = {}

    def add(self, name):
        self._peers[name] = peer = f"peer{os.urandom(3).hex()}"
        run("ip", "link", "add", name, "type", "veth", "peer", "name", peer)
        self.set(peer, "up")
        self.set(name, "up")

    def set(self, name, *settings):
        run("ip", "link", "set", name, *settings)

    def set_carrier(self, name, present):
        self.set(self._peers[name], "up" if present else "down")

    def rename(self, name, new_name):
        self.set(name, "down")
        self.set(name, "name", new_name)
        self.set(new_name, "up")
        self._peers[new_name] = self._peers.pop(name)

    def remove(self, name):
        run("ip", "link", "delete", self._peers.pop(name))

    def close(self):
        for name in list(self._peers):
            self.remove(name)


class Tap:
    """Unlike a veth, it takes any speed. It has carrier while it is open."""

    def __init__(self, name):
        self.name = name
        self._file = open("/dev/net/tun", "r+b", buffering=0)  # noqa: SIM115
        fcntl.ioctl(self._file, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _IFF_TAP))
        run("ip", "link", "set", name, "up")
        # A tap's state is "unknown" until its carrier has changed once.
        for carrier in (0, 1):
            fcntl.ioctl(self._file, _TUNSETCARRIER, struct.pack("i", carrier))

    def set_speed(self, mbps):
        run("ethtool", "-s", self.name, "speed", str(mbps))

    def close(self):
        self._file.close()
