"""A resource of sticks, and the proof that it has healed."""

import itertools

from devherd.demo.kubelet import Rejected
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until


class Offered:
    """Knows what the kubelet should believe. No name may be the start of another's."""

    def __init__(self, kubelet, sticks, name="stick", *, plugged=1):
        self.kubelet = kubelet
        self.name = resource(name)
        self.rule = sticks.rule(name)
        self._sticks = sticks
        self._names = (f"{name}{number}" for number in itertools.count())
        self._plugged, self._unplugged = [], []
        for _ in range(plugged):
            self.plug()

    @property
    def healthy(self):
        return [self._sticks.id_of(name) for name in self._plugged]

    def plug(self):
        """A new stick each time, since one that comes and goes is held back."""
        self._plugged.append(next(self._names))
        self._sticks.plug(self._plugged[-1])

    def unplug(self):
        self._unplugged.append(self._plugged.pop(0))
        self._sticks.unplug(self._unplugged[-1])

    def wait_until_listed(self):
        """Returns the connection that the kubelet calls."""
        unhealthy = [self._sticks.id_of(name) for name in self._unplugged]
        return self.kubelet.wait_for_list(self.name, self.healthy, unhealthy)

    def prove_healed(self):
        """The list is true, Allocate reaches devherd, and the next change arrives too."""
        self.wait_until_listed()
        wait_until(self._allocates, f"devherd to answer Allocate for {self.name}")
        self.plug()
        return self.wait_until_listed()

    def _allocates(self):
        pod = f"proof-{self.name}"
        try:
            answer = self.kubelet.admit(pod, self.name).answer
        except Rejected:
            return False
        finally:
            if pod in self.kubelet.pods:
                self.kubelet.delete_pod(pod)
        return answer.devices[0].host_path.startswith(str(self._sticks.folder))


def start_offering(service, *offers, **start_options):
    """Returns the first one's connection, once the plugins know that they are registered."""
    service.configure(resources=[each.rule for each in offers]).start(**start_options)
    service.wait_until_ready()
    connections = [each.wait_until_listed() for each in offers]
    return connections[0]
