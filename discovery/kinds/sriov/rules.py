"""From `resourceList` to units, with the variables that sriov-network-device-plugin gives."""

import json
from collections.abc import Iterator, Set
from dataclasses import replace

from discovery.hardware.devices import Device
from discovery.hardware.footprints import Role, members_at
from discovery.hardware.functions import below, is_function
from discovery.hardware.view import Hardware, Needs
from discovery.kinds.sriov.config import Selectors, SriovConfig, SriovResource
from discovery.kinds.sriov.selection import (
    ACPI_INDEX,
    P_KEY,
    may_be_in_a_pod,
    selector_of,
)
from discovery.rules import functions
from discovery.rules.conditions import selects
from discovery.rules.context import Context
from discovery.rules.functions import Access, FunctionUnits, through_vdpa
from discovery.rules.pci_conditions import card_of
from discovery.rules.rule import Finding, Poll, Proposal, Rule
from discovery.rules.unit import Unit

_DEFAULT_PREFIX = "intel.com"
_VHOST_NET = {"net-mount": "/dev/vhost-net", "tun-mount": "/dev/net/tun"}


def rules(config: SriovConfig, context: Context) -> Iterator[Rule]:
    for entry in config.resource_list:
        prefix = entry.resource_prefix or config.resource_prefix or _DEFAULT_PREFIX
        yield _Pool(entry, f"{prefix}/{entry.resource_name}", context).rule()


class _Pool:
    def __init__(self, entry: SriovResource, resource: str, context: Context) -> None:
        self._entry, self._resource, self._context = entry, resource, context
        self._selectors = [(each, selector_of(each, entry.device_type)) for each in entry.selectors]
        # Hyphens stay.
        self._variable = f"PCIDEVICE_{resource}".replace("/", "_").replace(".", "_").upper()

    def rule(self) -> Rule:
        given = self._entry.selectors
        attributes = {("pci", ACPI_INDEX) for each in given if each.acpi_indexes}
        attributes |= {("infiniband", P_KEY) for each in given if each.p_keys}
        globs = {path for each in given if each.need_vhost_net for path in _VHOST_NET.values()}
        # With no dialect, a device goes to the first entry that selects it, as it does there.
        return Rule(
            label=f"resourceList '{self._resource}'",
            title=self._resource,
            policy=self._context.policy(self._entry),
            evaluate=self._evaluate,
            needs=functions.NEEDS | Needs(attributes=frozenset(attributes), globs=frozenset(globs)),
            wants=functions.can_matter,
            selectors=[selector for _, selector in self._selectors],
            guard_starts=False,
        )

    def _evaluate(self, hardware: Hardware) -> Iterator[Finding]:
        entry, listed = self._entry, hardware.listed(self._resource)
        if listed is None:
            listed = self._context.history.known.get(self._resource, set())
        hints = self._context.numa_hints and not entry.exclude_topology
        units = FunctionUnits(hardware, allows_link_down=entry.allow_link_down, numa_hints=hints)
        for function in filter(is_function, hardware.devices.values()):
            if any(each.p_keys for each in entry.selectors):  # A subnet manager sets them.
                yield from (Poll(each.syspath) for each in below(function, "infiniband"))
            if given := self._first_to_select(function, listed):
                yield from units.polls(function)
                yield Proposal(self._resource, self._unit(function, given, units, hardware))

    def _first_to_select(self, function: Device, listed: Set[str]) -> Selectors | None:
        found = [given for given, selector in self._selectors if selects(selector, function)]
        if not found and function.name in listed:
            found = [given for given, each in self._selectors if may_be_in_a_pod(function, each)]
        return next(iter(found), None)

    def _unit(
        self, function: Device, given: Selectors, units: FunctionUnits, hardware: Hardware
    ) -> Unit:
        accesses = units.through_driver(function)
        if given.is_rdma:
            accesses.append(units.through_rdma(function))
        if given.vdpa_type:
            accesses.append(through_vdpa(function))
        if given.need_vhost_net:
            accesses.append(_through_vhost_net(hardware))
        info = {"generic": {"deviceID": function.name}, **{a.name: a.paths for a in accesses}}
        if (extra := self._entry.additional_info) is not None:
            keys = "*", card_of(function).name, function.name
            info["extra"] = {
                name: text for key in keys for name, text in extra.get(key, {}).items()
            }
        return replace(
            units.unit(function, accesses),
            env={self._variable: function.name},
            json_env={f"{self._variable}_INFO": json.dumps({function.name: info})},
        )


def _through_vhost_net(hardware: Hardware) -> Access:
    matches = [match for path in _VHOST_NET.values() for match in hardware.matches[path]]
    members = [each for m in matches for each in members_at(m, hardware.devices, Role.COMMON)]
    missing = sorted({*_VHOST_NET.values()} - {each.path for each in members})
    return Access(
        "vhost", _VHOST_NET, tuple(members), f"{missing[0]} is missing" if missing else ""
    )
