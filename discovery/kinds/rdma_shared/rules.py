"""From `configList` to units. An entry has one, and any of its IDs gives all its adapters."""

from collections.abc import Iterator

from discovery.hardware.devices import Device
from discovery.hardware.footprints import Member, Role
from discovery.hardware.functions import (
    NETWORK_CLASS,
    PORT_STATES,
    below,
    has_active_port,
    interfaces_of,
    link_types,
)
from discovery.hardware.view import Hardware, Needs
from discovery.kinds.rdma_shared.config import RdmaSharedConfig, SharedAdapters
from discovery.rules import functions, rdma
from discovery.rules.attributes import attributes_of
from discovery.rules.conditions import Selector, selects, value_is
from discovery.rules.context import Context
from discovery.rules.pci_conditions import by_maker_and_driver, of_class, one_of
from discovery.rules.rule import Finding, Poll, Proposal, Rule
from discovery.rules.shares import Shares
from discovery.rules.unit import Node, Notice, Unit

_DEFAULT_PREFIX = "rdma"
_MODULES = {"uverbs": "ib_uverbs", "umad": "ib_umad"}  # that make the nodes which it must have
# As seen from an adapter. It follows `rdma system set netns`.
_IS_SHARED = "subsystem/../../module/ib_core/parameters/netns_mode"
_EXCLUSIVE = "RDMA network namespaces are exclusive; run `rdma system set netns shared` on the node"
_OF_ADAPTERS = Needs(attributes=frozenset(("infiniband", n) for n in (PORT_STATES, _IS_SHARED)))


def rules(config: RdmaSharedConfig, context: Context) -> Iterator[Rule]:
    return (_rule(entry, context) for entry in config.config_list)


def _rule(entry: SharedAdapters, context: Context) -> Rule:
    resource = f"{entry.resource_prefix or _DEFAULT_PREFIX}/{entry.resource_name}"
    selector = _selector(entry)

    def evaluate(hardware: Hardware) -> Iterator[Finding]:
        selected = (each for each in hardware.devices.values() if selects(selector, each))
        cards = [each for each in selected if below(each, "infiniband")]
        if not cards:
            return
        usable = [each for each in cards if not _lack_of(each)]
        for card in cards if usable else ():
            if card not in usable and not _lateness_of(card):
                yield Notice("an adapter is left out", _lack_of(card), resource)
        adapters = [adapter for card in usable for adapter in below(card, "infiniband")]
        active = list(filter(has_active_port, adapters))
        problem = next(filter(None, map(_lateness_of, cards)), "" if usable else _lack_of(cards[0]))
        # Asking a card takes a firmware command, and one that is active is enough.
        polled = active[:1] or adapters
        if any(each.attributes.get(_IS_SHARED) == "N" for each in polled):
            problem = _EXCLUSIVE  # A pod with a network of its own could not open the nodes.
        if not entry.allow_link_down:
            yield from (Poll(each.syspath) for each in polled)
            if adapters and not active:
                names = ", ".join(each.name for each in adapters)
                problem = problem or f"no port of {names} is active (see allowLinkDown)"
        yield Proposal(resource, _unit(entry, usable, problem, hardware))

    return Rule(
        label=f"configList '{resource}'",
        title=resource,
        policy=context.policy(entry),
        evaluate=evaluate,
        needs=functions.RELATIVES | rdma.NEEDS | _OF_ADAPTERS,
        wants=functions.can_matter,
        dialect="k8s-rdma-shared-dev-plugin",
        selectors=[selector],
        further_demands="it has no RDMA device, or that lacks a uverbs or umad node",
    )


def _selector(entry: SharedAdapters) -> Selector:
    given, keys = entry.selectors, ("vendors", "deviceIDs", "drivers")
    return (
        value_is("subsystem", "pci"),
        of_class(NETWORK_CLASS),
        *by_maker_and_driver(keys, given.vendors, given.device_ids, given.drivers),
        *one_of("ifNames", given.if_names or entry.devices, _interface_names, exact=True),
        *one_of("linkTypes", given.link_types, lambda d: link_types(d) if interfaces_of(d) else []),
    )


def _interface_names(card: Device) -> list[str]:
    return [each.name for each in interfaces_of(card)]


def _unit(entry: SharedAdapters, cards: list[Device], problem: str, hardware: Hardware) -> Unit:
    nodes = (node for card in cards for node in rdma.nodes_by_kind(card.below).values())
    manager = rdma.connection_manager(hardware)
    members = [*(Member(each, each.node, role=Role.REACHED) for each in nodes), *manager]
    if not manager:
        problem = problem or f"{rdma.CONNECTION_MANAGER} is missing; is rdma_ucm loaded?"
    return Unit(
        name=entry.resource_name,
        ids=Shares("", range(entry.rdma_hca_max)),
        members=tuple(members),
        problem=problem if entry.rdma_hca_max else "rdmaHcaMax is 0",
        nodes=tuple(Node(each.path, each.path, "rwm") for each in members),
        attributes=attributes_of([a for card in cards for a in below(card, "infiniband")]),
    )


def _lateness_of(card: Device) -> str:
    return rdma.lateness(below(card, "infiniband")[0], card.below)


def _lack_of(card: Device) -> str:
    name, nodes = below(card, "infiniband")[0].name, rdma.nodes_by_kind(card.below)
    lacks = (
        f"{name} has no {k} node; is {m} loaded?" for k, m in _MODULES.items() if k not in nodes
    )
    return next(lacks, "")
