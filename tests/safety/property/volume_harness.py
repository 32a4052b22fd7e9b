"""The harness with a cluster process, which hears the bus and its watch only when told to."""

from dataclasses import replace
from types import SimpleNamespace

from chassis.process.wakeup import Wakeup
from discovery.holders.volumes import VolumeFollower
from discovery.output.volumes import VolumeNews
from plugins.cluster.actions import Actions
from plugins.cluster.client import ApiFailure
from plugins.cluster.troubles import Troubles
from plugins.cluster.volumes import VolumeKeeper
from plugins.cluster.watches import Watches
from tests.rigs.api_objects import NODE, Objects, Refusal
from tests.rigs.api_volumes import Volumes
from tests.safety.property.harness import Harness, result_of


class VolumeHarness(Harness):
    def __init__(self):
        super().__init__()
        self.volumes, self.writes = Volumes(Objects()), []
        self._settings = replace(self._settings, cluster="true", node_name=NODE)
        self._settings.runtime_dir.path.mkdir()
        self._settings.runtime_dir.state_copies.symlink_to(self._settings.state_dir)
        self._published = self._news = None

    def start(self, text):
        self.close()
        self._follower = VolumeFollower(self._settings, {})
        super().start(text)
        self.restart_cluster()

    def close(self):
        if self._news:
            self._news.links.close()
        self._news = None

    def restart_cluster(self):
        troubles, self._heard = (
            Troubles(lambda: None),
            SimpleNamespace(state=None, epoch="", sequence=0),
        )
        self._watches = Watches(self._settings, self, troubles, Wakeup())
        self._watches.node_labels = {"kubernetes.io/hostname": NODE}
        self._actions, self._watched = Actions(self, troubles), None
        subscriber = SimpleNamespace(follower=self._heard, staleness="")
        self._keeper = VolumeKeeper(self._settings, subscriber, self._watches, self._actions)

    def cluster_round(self, *, hears_discovery=True, hears_api=True):
        if hears_discovery:
            self._heard.state = self._published
        if hears_api:
            if self._watched is None:
                self._watches._see_volume("OPENED", {})
            for each in self.volumes.history[self._watched :]:
                self._watches._see_volume(each["type"], each["object"])
            self._watched = len(self.volumes.history)
        self._actions.begin_round()
        result_of(self._keeper.look(may_act=True))

    async def request(self, verb, path, body):
        """As the cluster process's client."""
        try:
            call = SimpleNamespace(verb=verb, name=path.rpartition("/")[2])
            self.writes.append((verb, self.volumes.answer(call, body)))
        except Refusal as refusal:
            raise ApiFailure(refusal.args[1], refusal.args[0]) from None

    def publish(self, topic, message):
        """As discovery's publisher."""
        self._published = message

    def _publish(self):
        self._follower.hand_to(self._scanner, self._now)
        super()._publish()
        self._news = self._news or VolumeNews(self._settings, self._scanner, self)
        self._news.links.keep()
        self._news.publish(self._pipeline)
