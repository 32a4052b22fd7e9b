"""Hardware that has left an ID which a pod may still hold."""

from dataclasses import dataclass

UnitKey = tuple[str, str]  # resource and unit name


@dataclass(frozen=True)
class Vacated:
    """Kept until the hardware returns to its unit, or the kubelet shows that nobody holds `ids`."""

    unit: UnitKey
    ids: tuple[str, ...]
    hardware: str
    since: float
    # Units that had the hardware at the same time, which borrowed rules and twins allow.
    alongside: frozenset[UnitKey]
    within: frozenset[str] = frozenset()  # as in `Unit`

    def blocks(self, other: UnitKey) -> bool:
        return other != self.unit and other not in self.alongside
