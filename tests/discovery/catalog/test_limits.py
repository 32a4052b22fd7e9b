"""More than the node or the kubelet can take."""

from chassis.kubelet.api import MAX_ID, MAX_LIST_BYTES, device_list
from discovery.config.schema import MAX_RESOURCES
from discovery.output.bus import resource_message
from tests.discovery.catalog.bench import FIRST, FORGET_AFTER, A, Bench, any_rule, unit


def resources(count):
    return [unit(f"u{n}", resource=f"example.com/part-{n:03}") for n in range(count)]


def large_units(prefix, count):
    names = (f"{prefix}{n}".ljust(MAX_ID - len("#9999"), "x") for n in range(count))
    return [unit(name, shares=2000, numa_node=1023) for name in names]


def encoded_size(bench):
    return device_list(resource_message(A, bench.decision.listings[A])).ByteSize()


def test_a_resource_beyond_the_limit_waits_for_a_place():
    bench = Bench()
    first, *rest = resources(MAX_RESOURCES + 1)
    bench.find(*rest)
    bench.find(first, *rest)
    assert [notice.resource for notice in bench.decision.notices] == [first.resource]
    assert bench.decision.listings.keys() == {each.resource for each in rest}
    bench.find(first, *rest[1:])
    bench.wait(FORGET_AFTER + 1)
    assert (bench.wait(1), bench.warnings()) == ({first.resource}, [])


def test_labels_cannot_crowd_out_a_resource_that_the_config_names():
    bench = Bench(FIRST, any_rule("fixed", "example.com/zigbee"))
    bench.find(*resources(MAX_RESOURCES))
    assert "example.com/zigbee" in bench.decision.listings
    assert len(bench.decision.listings) == MAX_RESOURCES


def test_the_encoded_list_fits_the_kubelet_even_when_all_is_unhealthy():
    bench = Bench()
    bench.find(*large_units("a", 30))
    assert bench.warnings() == ["too many devices"]
    bench.find()
    assert 0.9 * MAX_LIST_BYTES < encoded_size(bench) <= MAX_LIST_BYTES


def test_units_that_were_left_out_get_the_room_of_forgotten_ones():
    bench = Bench()
    bench.find(*large_units("old", 30))
    stays, newcomer = large_units("old", 1) + large_units("new", 1)
    bench.find(newcomer, stays)
    assert encoded_size(bench) <= MAX_LIST_BYTES
    assert (newcomer.unit.name in bench.units(), bench.health()[stays.unit.name]) == (False, True)
    bench.wait(FORGET_AFTER + 1)
    bench.wait(1)
    assert (bench.health()[newcomer.unit.name], bench.warnings()) == (True, [])
