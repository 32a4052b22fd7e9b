"""What the holder of an ID has."""

from dataclasses import dataclass

from discovery.hardware.footprints import Footprint
from discovery.hardware.identity import Identity
from discovery.hardware.sharing import Terms

UnitKey = tuple[str, str]  # resource and unit name
ResourceIds = tuple[str, tuple[str, ...]]  # a resource, and some of its IDs


@dataclass(frozen=True)
class Grant:
    """The hardware that some IDs led to while they were on offer.

    The kubelet does not say when a pod got an ID. So when a unit changes or goes, its grant is
    withdrawn, and kept until the hardware returns to those IDs or nobody holds them.
    """

    unit: UnitKey
    ids: tuple[str, ...]
    footprint: Footprint
    terms: Terms
    # Devices that were present beside its own under the same name, so they are other hardware.
    twins: frozenset[Identity] = frozenset()
    # The names of its identities that the host was not using while it was on offer.
    seen_free: frozenset[str] = frozenset()

    # These matter once it is withdrawn.
    since: float = float("-inf")
    alongside: frozenset[UnitKey] = frozenset()  # units that shared its hardware on purpose
    is_partial: bool = False  # Its unit is still on offer, without this hardware.
    is_foreign: bool = False  # Another plugin gave it, and may go on offering the IDs.
