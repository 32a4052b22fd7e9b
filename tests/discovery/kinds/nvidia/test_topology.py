"""Several GPUs for one container are chosen by how they are connected."""

import itertools
import random

import pytest

from plugins.device.topology import closest
from tests.rigs.gpus import GPU, bus_id


@pytest.mark.parametrize("hand_over", ["nvidia", "gke"])
def test_nvlink_comes_before_pcie_and_a_single_gpu_breaks_no_pair(
    kubelet, driver, configure, hand_over
):
    places = [(0, 0, 0), (0, 1, 1), (0, 0, 0), (1, 2, 2), (1, 3, 3), (0, 1, 4), (1, 4, 5)]
    links = {1: [None, bus_id(4), bus_id(4)], 4: [bus_id(1), bus_id(1), None]}
    uuids = [driver.add(place=place, nvlinks=links.get(n)) for n, place in enumerate(places)]
    ids = uuids if hand_over == "nvidia" else [f"nvidia{number}" for number in range(7)]
    configure(handOver=hand_over).start()
    kubelet.wait_for_list(GPU, ids)

    def admit(count):
        return [
            ids.index(each) for each in kubelet.admit(f"pod{len(kubelet.pods)}", GPU, count).ids
        ]

    assert [admit(1), admit(2), admit(2)] == [[3], [1, 4], [0, 2]]


def score(closeness, members):
    return sum(closeness[one][other] for one, other in itertools.combinations(members, 2))


@pytest.mark.parametrize("seed", range(3))
def test_the_choice_is_the_best_of_all(seed):
    chance = random.Random(seed)
    for _ in range(60):
        size = chance.randint(2, 9)
        closeness = [[0] * size for _ in range(size)]
        for one, other in itertools.combinations(range(size), 2):
            closeness[one][other] = closeness[other][one] = chance.choice((10, 10, 50, 210))
        order = chance.sample(range(size), size)
        given, free = order[: (split := chance.randint(0, 1))], sorted(order[split:])
        count = chance.randint(1, len(free))
        merits = {
            more: (score(closeness, [*given, *more]), score(closeness, {*free} - {*more}))
            for more in itertools.combinations(free, count)
        }
        assert merits[tuple(closest(closeness, free, given, count))] == max(merits.values())


@pytest.mark.parametrize("size", [16, 72])
def test_a_large_node_gives_a_whole_island(size):
    islands = size // 8
    closeness = [
        [(a != b) * (410 if a % islands == b % islands else 10) for b in range(size)]
        for a in range(size)
    ]
    assert closest(closeness, list(range(1, size)), [], 8) == list(range(1, size, islands))
