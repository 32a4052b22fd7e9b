"""What discovery adds to every rule's units, so that no rule can leave it out."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from chassis.names import Api
from discovery.hardware.devices import LOCAL, Device
from discovery.hardware.footprints import Member, Role, footprint
from discovery.hardware.functions import is_function
from discovery.hardware.host_use import HostUse
from discovery.hardware.identity import identity_of
from discovery.hardware.titles import label_of, serial_of
from discovery.hardware.view import Hardware
from discovery.rules.attributes import agreed, attributes_of
from discovery.rules.exclusions import Excluded
from discovery.rules.network_volumes import asks_for
from discovery.rules.rule import Candidate, Finding, Proposal, Result, Rule
from discovery.rules.unit import Notice
from discovery.rules.volumes import as_volume, beside_volumes

# Their contents do not outlast a reboot, or their number is the user's own choice.
_NEED_NO_IDENTITY = ("loop", "ram", "zram", "drbd")
_RUNTIME_AWAITED = "waiting to learn from the Node whether its container runtime has CDI"


def located(rule: Rule, findings: Iterable[Finding], hardware: Hardware) -> Iterator[Result]:
    """Gives each unit its footprint and its host use, and drops any that reaches the excluded."""
    excluded = Excluded(rule.exclusions, hardware)
    for finding in findings:
        if not isinstance(finding, Proposal):
            yield finding
            continue
        unit, members = finding.unit, finding.unit.members
        if excluded.reached_by(members):
            continue
        reach = footprint(members)
        own = [each.device for each in members if each.device and each.role is Role.OWN]
        has_disks, policy = any(m.device and m.device.reaches_disks for m in members), rule.policy
        uses: tuple[HostUse, ...] = ()
        if has_disks and not policy.allows_host_use:
            uses = (*hardware.host_use(reach), *_unasked_volumes(rule, members))
        if not policy.allows_host_use:
            uses += tuple(_uses_of_functions(members, hardware))
        attributes = unit.attributes
        if policy.api is Api.DRA and attributes is None:
            attributes = attributes_of(sorted(own, key=lambda device: device.node))
        unit = replace(
            unit,
            members=(),
            footprint=reach,
            host_uses=uses,
            attributes=attributes,
            is_quota=any(each.quota for each in members),
            label=agreed(map(label_of, own)),
            serial=agreed(map(serial_of, own)),
        )
        if policy.api is Api.VOLUME:
            unit = as_volume(finding.resource, unit, own, hardware.volumes())
        elif policy.uses_cdi or policy.api is Api.DRA or unit.cdi_devices:
            support = hardware.cdi_support
            if trouble := support.trouble(is_vouched_for=policy.uses_cdi):
                unit = replace(unit, problem=unit.problem or trouble, cdi_refusal=support.why_off)
                yield Notice("nothing that needs CDI is offered", trouble)
            elif support.is_awaited and policy.api is not Api.DRA:  # The driver waits by itself.
                unit = replace(unit, problem=unit.problem or _RUNTIME_AWAITED)
        if has_disks and not (policy.allows_host_use and policy.allows_overlap):
            unit, notice = beside_volumes(finding.resource, unit, policy, hardware.volumes())
            yield from filter(None, [notice])
        yield Candidate(finding.resource, rule, unit, finding.order)
        for part in reach.parts:
            if not part.identity.is_lasting and any(_lacks_identity(d, part.node) for d in own):
                detail = f"after a reboot, {part.node} may be another disk under the same ID"
                yield Notice("a disk has no lasting identity", detail, finding.resource)


def _uses_of_functions(members: Iterable[Member], hardware: Hardware) -> Iterator[HostUse]:
    """Of those functions alone: a PF that the host uses leaves its VFs and subfunctions free."""
    for device in (each.device for each in members):
        if device and is_function(device) and (use := hardware.nic_uses().get(device.syspath)):
            yield replace(use, of=identity_of(device).name)


def _unasked_volumes(rule: Rule, members: Iterable[Member]) -> Iterator[HostUse]:
    for device, role in ((each.device, each.role) for each in members):
        is_remote = device and device.transport not in ("", LOCAL) and role is not Role.COMMON
        if device and is_remote and not (role is Role.OWN and asks_for(rule.selectors, device)):
            kind = f"{device.name} is a network volume ({device.transport})"
            yield HostUse(f"{kind}, which the rule does not ask for", True, is_presumed=True)


def _lacks_identity(device: Device, node: str) -> bool:
    is_disk = device.subsystem == "block" and device.node == node
    return is_disk and not device.name.startswith(_NEED_NO_IDENTITY)
