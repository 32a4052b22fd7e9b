"""What a plugin knows. It outlasts the registration cycles."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from chassis.process.wakeup import Wakeup
from chassis.settings import Settings
from plugins.device.offer import Offer
from plugins.device.specs import Specs

# For Register to be answered, and then again for the stream to open.
DEADLINE = 5.0


@dataclass
class PluginState:
    settings: Settings
    resource: str
    offer: Offer
    report_soon: Callable[[], None]
    specs: Specs
    # Notified of a new offer, a change in the plugin directory and a change of the stream.
    wakeup: Wakeup = field(default_factory=Wakeup)
    disconnected: str = "starting"  # why the kubelet does not have our list; empty if it has
    directory_changed: bool = True
    strangers_heard_of: set[str] = field(default_factory=set)  # since we last looked
    endpoint: str = ""
    deadline: float = DEADLINE
    registrations: Counter[str] = field(default_factory=Counter)
    allocations: int = 0
    allocation_errors: int = 0
    refused_starts: int = 0

    def set_disconnected(self, reason: str) -> None:
        if reason != self.disconnected:
            self.disconnected = reason
            self.report_soon()
