"""What this node offered before we started, perhaps through another plugin."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

# generic-device-plugin's default from 0.2.0, and the one before.
DEFAULT_DOMAINS = ("devic.es", "squat.ai")


@dataclass(frozen=True)
class History:
    known: Mapping[str, Set[str]] = field(default_factory=dict)  # the kubelet's IDs, by resource
    held: Set[str] = frozenset()  # resources
    # From our own state file: the pairing of each set, by resource.
    remembered: Mapping[str, Sequence[frozenset[str]]] = field(default_factory=dict)

    def default_domain(self, names: list[str]) -> tuple[str, str]:
        """The domain for `devices` when none is given, and the reason.

        Any other domain is another plugin's: KubeVirt has a `tun` and a `kvm` too.
        """
        evidence = (
            (self.held, "pods hold these resources under it"),
            (self.known.keys(), "the kubelet knows these resources under it"),
            (self.remembered.keys(), "we offered these resources under it before"),
        )

        def support(domain: str) -> list[int]:
            return [sum(f"{domain}/{name}" in each for name in names) for each, _ in evidence]

        domain = max(DEFAULT_DOMAINS, key=support)
        reasons = (reason for (_, reason), n in zip(evidence, support(domain), strict=True) if n)
        return domain, next(reasons, "it is the default")
