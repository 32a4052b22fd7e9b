"""A running tree with two resources, and the proof that it has healed."""

import contextlib

from tests.rigs.kubelet import Kubelet
from tests.rigs.service import Service, resource
from tests.rigs.sticks import Sticks

COWS, GOATS = resource("cow"), resource("goat")


class Herd:
    def __init__(self, service, kubelet, sticks):
        self.service, self.kubelet, self.sticks = service, kubelet, sticks
        self.truth = {COWS: {}, GOATS: {}}  # whether plugged, by stick
        for name in self.truth:
            self.plug(name)
        service.configure(resources=[sticks.rule("cow"), sticks.rule("goat")])

    def start(self, *arguments, **options):
        self.service.start(*arguments, **options)
        for name in self.truth:
            self.wait_for_truth(name)
        self.service.wait_until_ready()
        return self

    def plug(self, name):
        """Always a new stick, so that none counts as flapping."""
        stick = f"{name.partition('/')[2]}{len(self.truth[name])}"
        self.sticks.plug(stick)
        self.truth[name][stick] = True
        return stick

    def unplug(self, name, stick):
        self.sticks.unplug(stick)
        self.truth[name][stick] = False

    def wait_for_truth(self, name):
        """Returns the kubelet's connection."""
        ids = {self.sticks.id_of(stick): is_in for stick, is_in in self.truth[name].items()}
        healthy = [each for each, is_in in ids.items() if is_in]
        return self.kubelet.wait_for_list(name, healthy, ids.keys() - healthy)

    def assert_healed(self):
        """The kubelet's list is true, the next change arrives too, and Allocate works."""
        for name in self.truth:
            self.wait_for_truth(name)
            self.plug(name)
            self.wait_for_truth(name)
            assert self.kubelet.admit("proof", name).answer.devices
            self.kubelet.delete_pod("proof")
        self.service.wait_until_ready()


@contextlib.contextmanager
def herd_in(folder, **kubelet_options):
    """For a test that needs several, or another kubelet. Not started yet."""
    folder.mkdir(exist_ok=True)
    with contextlib.ExitStack() as stack:
        kubelet = Kubelet(folder / "kubelet", **kubelet_options)
        kubelet.start()
        stack.callback(kubelet.stop)
        sticks = stack.enter_context(contextlib.closing(Sticks(folder / "dev")))
        service = stack.enter_context(contextlib.closing(Service(folder / "devherd", kubelet.root)))
        yield Herd(service, kubelet, sticks)
