"""Signs that somebody else has registered our resource. The kubelet never says so.

Up to 1.35, when a later plugin leaves, the kubelet keeps our stream open and believes our lists,
but never calls us again. Only a new registration cures that. A rival is any plugin that has our
resource: a peer, which is another devherd, or one of the strangers, which are all other sockets.
"""

import time
from pathlib import Path

from loguru import logger

from chassis.files import connect_error
from chassis.kubelet.api import LIST_TAKEN_IN_AFTER, Loss
from chassis.process.backoff import Backoff
from plugins.device.directory import PluginDirectory
from plugins.device.service import Service
from plugins.device.state import PluginState

DISPUTED = "the kubelet has another list than ours; another plugin may have this resource"
# Long enough for another devherd that is only between two registrations to be back.
_PEER_GONE_AFTER = 0.3
# Long enough for a plugin that has bound its socket to have registered.
_STRANGER_SETTLED_AFTER = 1.0
_RIVAL_FORGOTTEN_AFTER = 60.0
_AUDITED_WITHIN = 8.0


class Patience:
    """How long to leave a rival be. It grows, so that two plugins do not fight at full speed."""

    def __init__(self) -> None:
        self._delays = Backoff(first=2.0, cap=10.0, free=1)
        self._last_tried_at = 0.0

    def next_delay(self) -> float:
        now = time.monotonic()
        if now - self._last_tried_at > _RIVAL_FORGOTTEN_AFTER:
            self.reset()
        self._last_tried_at = now
        return self._delays.next_delay()

    def reset(self) -> None:
        self._delays.reset()


class Rivals:
    """For the length of one registration."""

    def __init__(
        self,
        state: PluginState,
        directory: PluginDirectory,
        service: Service,
        socket: Path,
        patience: Patience,
    ) -> None:
        self._state = state
        self._directory = directory
        self._service = service
        self._socket = socket
        self._patience = patience
        self._strangers = directory.strangers()
        state.strangers_heard_of.clear()
        self._strangers_changed = False
        self._has_lost_stranger = False
        self._not_listening_yet: dict[str, float] = {}  # new strangers, and when each came
        self._other_plugin_changed_at = float("-inf")
        self._listening: set[str] = set()  # strangers, as of our last list
        self._probed_for: float | None = None
        self._peer_seen_at: float | None = None
        self._due: tuple[float, Loss] | None = None
        self.disputed = False

    @property
    def unsettled(self) -> bool:
        return bool(self._peer_seen_at or self._due or self._recent_strangers(time.monotonic()))

    def loss(self) -> Loss | None:
        """We keep serving until it is time to register again."""
        now = time.monotonic()
        if self._state.directory_changed or self._peer_seen_at:
            self._state.directory_changed = False
            self._look_for_peers(now)
            self._look_for_strangers(now)
        self._probe_new_strangers(now)
        self._look_for_dead_strangers()
        if self._peer_seen_at and now - self._peer_seen_at > _PEER_GONE_AFTER:
            return Loss("rival_left", "another devherd served this resource and has left")
        # A dispute stands until we have registered: our next list would only hide it.
        if not self.disputed and self._kubelet_believes_another():
            self.disputed = True
            delay = self._patience.next_delay()
            logger.warning(DISPUTED, resource=self._state.resource, insist_in=round(delay, 3))
            self._due = now + delay, Loss("displaced", DISPUTED)
        if not self._due and self._rival_could_go_unseen():
            reason = "another plugin came or went, and may have had this resource"
            delay = _STRANGER_SETTLED_AFTER + self._patience.next_delay()
            self._due = now + delay, Loss("rival_suspected", reason)
        return self._due[1] if self._due and now >= self._due[0] else None

    def _look_for_strangers(self, now: float) -> None:
        before, self._strangers = self._strangers, self._directory.strangers()
        heard_of, self._state.strangers_heard_of = self._state.strangers_heard_of, set()
        came_and_went = heard_of - before.keys() - self._strangers.keys()
        self._strangers_changed |= before != self._strangers or bool(came_and_went)
        if came_and_went:
            self._other_plugin_changed_at = now
        for name, _ in before.items() - self._strangers.items():
            if self._not_listening_yet.pop(name, None) is None:
                self._other_plugin_changed_at = now
        self._not_listening_yet |= {
            name: now for name, _ in self._strangers.items() - before.items()
        }

    def _probe_new_strangers(self, now: float) -> None:
        for name in self._recent_strangers(now):
            if connect_error(self._directory.path / name) is None:
                del self._not_listening_yet[name]
                self._listening.add(name)
                self._other_plugin_changed_at = now

    def _look_for_dead_strangers(self) -> None:
        """One that is killed leaves its socket, and the list that we have just sent hides that."""
        if (listed_at := self._service.listed_at) in (None, self._probed_for):
            return
        path, before, self._probed_for = self._directory.path, self._listening, listed_at
        self._listening = {name for name in self._strangers if connect_error(path / name) is None}
        self._has_lost_stranger |= bool((before & self._strangers.keys()) - self._listening)

    def _recent_strangers(self, now: float) -> list[str]:
        came_at = self._not_listening_yet
        return [name for name in came_at if now - came_at[name] < _STRANGER_SETTLED_AFTER]

    def _rival_could_go_unseen(self) -> bool:
        """The kubelet's list shows no rival if ours is empty, or replaces it before an audit."""
        if self._has_lost_stranger or (
            self._strangers_changed and not self._state.offer.has_healthy_unit
        ):
            return True
        return 0 < (self._service.listed_at or 0) - self._other_plugin_changed_at < _AUDITED_WITHIN

    def _look_for_peers(self, now: float) -> None:
        peers = self._directory.sockets_besides(self._socket)
        if peers and not self._peer_seen_at:
            logger.warning("another devherd serves this resource", resource=self._state.resource)
            self._peer_seen_at = now
        elif any(connect_error(peer) is None for peer in peers):
            self._peer_seen_at = now

    def _kubelet_believes_another(self) -> bool:
        """So discovery says. It counts only if we had sent this very list by then."""
        offer, service = self._state.offer, self._service
        return (
            offer.resource.disputed_at > (service.listed_at or 0) + LIST_TAKEN_IN_AFTER
            and service.listed == offer.listing
        )
