"""What a plugin knows. It outlasts the registration cycles."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from chassis.bell import Bell
from chassis.settings import Settings
from plugins.device.offer import Offer


@dataclass(frozen=True)
class Loss:
    """Why a registration ended."""

    cause: str  # a metric label
    reason: str


@dataclass
class PluginState:
    settings: Settings
    resource: str
    offer: Offer
    report_soon: Callable[[], None]
    # Rung for a new offer, a change in the plugin directory and a change of the stream.
    bell: Bell = field(default_factory=Bell)
    disconnected: str = "starting"  # why the kubelet does not have our list; empty if it has
    directory_changed: bool = True
    strangers_heard_of: set[str] = field(default_factory=set)  # since we last looked
    endpoint: str = ""
    registrations: Counter[str] = field(default_factory=Counter)
    allocations: int = 0
    allocation_errors: int = 0
    refused_starts: int = 0

    def set_disconnected(self, reason: str) -> None:
        if reason != self.disconnected:
            self.disconnected = reason
            self.report_soon()
