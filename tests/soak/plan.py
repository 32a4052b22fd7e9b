"""Which faults happen, in which order, and which overlap."""

from dataclasses import dataclass

from tests.soak.faults import Fault

_OVERLAPPING = 0.12
# Processes are killed only before this point of the run, so that leaks have time to show.
_KILLS_UNTIL = 0.55
WARM_AT = 0.65


@dataclass(frozen=True)
class Episode:
    fault: Fault
    during: tuple[Fault, ...] = ()
    after: tuple[Fault, ...] = ()  # They strike while it is healing.

    @property
    def faults(self):
        return (self.fault, *self.during, *self.after)

    def __str__(self):
        others = [f"during it {each.name}" for each in self.during]
        return "; ".join([self.fault.name, *others, *(f"then {each.name}" for each in self.after)])


def make_plan(kinds, count, chance):
    """A long plan has each kind alone at least once, however rare."""
    episodes = [Episode(kind) for kind in kinds] if count >= 4 * len(kinds) else []
    count -= len(episodes)
    while count > 0:
        episodes.append(_episode(kinds, count, chance))
        count -= len(episodes[-1].faults)
    chance.shuffle(episodes)
    killing = [each for each in episodes if _kills(each)]
    sparing = [each for each in episodes if not _kills(each)]
    room = max(int(len(episodes) * _KILLS_UNTIL) - len(killing), 0)
    early = killing + sparing[:room]
    chance.shuffle(early)
    return early + sparing[room:]


def _kills(episode):
    return any(each.kills for each in episode.faults)


def _episode(kinds, most, chance):
    def draw(among):
        return chance.choices(among, [each.weight for each in among])[0]

    first, during, after = draw(kinds), [], []
    anytime = [each for each in kinds if each.anytime]
    if anytime and not first.alone and chance.random() < _OVERLAPPING * (3 if first.lasts else 1):
        for _ in range(min(chance.randint(1, 3), most - 1)):
            other = draw(anytime)
            (during if first.lasts and other.family != first.family else after).append(other)
    return Episode(first, tuple(during), tuple(after))
