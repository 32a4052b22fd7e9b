"""Choosing the units that are best connected to one another, as GPUs are by NVLink. No I/O."""

import math
import operator
from collections.abc import Sequence

# Every way to choose from 16. Beyond that, each is tried as the seed of a greedy choice.
_MOST_TRIED = math.comb(16, 8)


def closest(
    closeness: Sequence[Sequence[int]], free: list[int], chosen: list[int], count: int
) -> list[int]:
    """`count` more of `free`, so that the sum over all pairs is highest.

    Among equals, those that leave the rest best connected, so that a later pod can have those.
    """
    if not 0 < count < len(free):
        return free[: max(count, 0)]
    to_others = [sum(closeness[one][other] for other in free) for one in free]
    weight = sum(to_others) + 1  # so that what is left only breaks ties
    pairs = [[closeness[one][other] * (weight + 1) for other in free] for one in free]
    gains = [
        weight * sum(closeness[one][each] for each in chosen) - lost
        for one, lost in zip(free, to_others, strict=True)
    ]
    if math.comb(len(free), count) <= _MOST_TRIED:
        _, best = _best(pairs, gains, 0, count)
    else:
        tries = (_grown(pairs, gains, seed, count) for seed in range(len(free)))
        _, best = max(tries, key=operator.itemgetter(0))
    return [free[each] for each in sorted(best)]


def _best(
    pairs: list[list[int]], gains: list[int], first: int, count: int
) -> tuple[int, list[int]]:
    """`gains` says what each would add to those that are chosen so far."""
    if count == 1:
        last = max(range(first, len(gains)), key=gains.__getitem__)
        return gains[last], [last]

    def starting_with(one: int) -> tuple[int, list[int]]:
        score, rest = _best(pairs, list(map(operator.add, gains, pairs[one])), one + 1, count - 1)
        return score + gains[one], [one, *rest]

    return max(map(starting_with, range(first, len(gains) - count + 1)), key=operator.itemgetter(0))


def _grown(
    pairs: list[list[int]], gains: list[int], seed: int, count: int
) -> tuple[int, list[int]]:
    score, members = gains[seed], [seed]
    while len(members) < count:
        gains = list(map(operator.add, gains, pairs[members[-1]]))
        members.append(max(set(range(len(gains))) - set(members), key=gains.__getitem__))
        score += gains[members[-1]]
    return score, members
