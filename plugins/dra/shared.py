"""What the drivers in one process have in common."""

from collections.abc import Callable, Iterable

from chassis.process.wakeup import Wakeup
from chassis.settings import Settings
from plugins.cluster.pods import Pod
from plugins.dra.api import Api
from plugins.dra.claim_store import ClaimStore
from plugins.dra.feed import Feed


class Shared:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.wakeup = Wakeup()
        self.pods: Callable[[], Iterable[Pod]] = tuple  # the node's, if the cluster part runs
        self.api = Api(settings.kubeconfig, settings.node_name)
        self.store = ClaimStore(settings.state_dir, self.wakeup)
        self.store.read()
        self.feed = Feed(settings.runtime_dir.bus, self.wakeup, self.store.resources)
