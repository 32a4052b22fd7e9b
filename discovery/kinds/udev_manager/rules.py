"""From udev-manager's lists to rules."""

from collections.abc import Iterator

from discovery.kinds.udev_manager.config import NumaAffinity, UdevManagerConfig
from discovery.kinds.udev_manager.network import bandwidth_rule
from discovery.kinds.udev_manager.partitions import batch_rule, partitions_rule
from discovery.kinds.udev_manager.rdma import rdma_rule
from discovery.rules.context import Context
from discovery.rules.rule import Proposal, Rule
from discovery.rules.shares import Shares
from discovery.rules.unit import Attributes, Unit


def rules(config: UdevManagerConfig, context: Context) -> Iterator[Rule]:
    yield from (partitions_rule(each, context) for each in config.partitions)
    yield from (batch_rule(each, context) for each in config.batch_partitions)
    yield from (bandwidth_rule(each, context) for each in config.network_bandwidth)
    yield from (rdma_rule(each, context) for each in config.network_rdma)
    yield from (_numa_rule(each, context) for each in config.numa_affinity)


def _numa_rule(entry: NumaAffinity, context: Context) -> Rule:
    """A resource that gives a pod nothing but a NUMA hint."""
    resource = f"{entry.domain or context.domain}/numa-{entry.name}"
    ids = Shares("", range(entry.count))
    attributes = Attributes(numa_node=entry.numa_node)
    unit = Unit(entry.name, ids, numa_node=entry.numa_node, attributes=attributes)
    return Rule(
        label=f"numaAffinity '{entry.name}'",
        title=resource,
        policy=context.policy(entry),
        evaluate=lambda _: [Proposal(resource, unit)],
        guard_starts=False,
    )
