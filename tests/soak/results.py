"""Each fault's recoveries beside its goal. A missed goal is shown, and fails nothing."""

import statistics
import time
from collections import Counter

_OVERLAPS = "several at once, from the last"


class Results:
    def __init__(self, kinds, seed):
        self.doing = "the first checks"
        self.failure = None
        self.memory_growth_kib = {}
        self.private_mib = {}
        self._kinds, self._seed = kinds, seed
        self._started = time.monotonic()
        self._counts = Counter()
        self._recoveries = {name: [] for name in (*(kind.name for kind in kinds), _OVERLAPS)}

    @property
    def faults(self):
        return self._counts.total()

    def record(self, episode, seconds):
        self._counts.update(each.name for each in episode.faults)
        alone = len(episode.faults) == 1
        self._recoveries[episode.fault.name if alone else _OVERLAPS].append(seconds)

    def summary(self):
        rows = [self._row(k.family, k.name, self._counts[k.name], k.goal) for k in self._kinds]
        rows.append(self._row("mixed", _OVERLAPS, len(self._recoveries[_OVERLAPS]), None))
        return {
            "seed": self._seed,
            "faults": self.faults,
            "seconds": round(time.monotonic() - self._started),
            "failure": self.failure,
            "memory_growth_kib": self.memory_growth_kib,
            "private_mib": self.private_mib,
            "recoveries": [row for row in rows if row["count"]],
        }

    def table(self):
        summary = self.summary()
        headings = ("count", "alone", "median_ms", "worst_ms", "goal_ms", "over_goal")
        width = max(map(len, self._recoveries)) + 2
        lines = [f"{'FAMILY':9}{'FAULT':{width}}" + "".join(f"{h.upper():>11}" for h in headings)]
        for row in summary["recoveries"]:
            cells = "".join(f"{'-' if row[h] is None else row[h]:>11}" for h in headings)
            lines.append(f"{row['family']:9}{row['fault']:{width}}{cells}")
        lines += ["", f"{self.faults} faults in {summary['seconds']} s, with seed {self._seed}."]
        if self.failure:
            return "\n".join([*lines, f"FAILED in {self.failure}"])
        growth = max(self.memory_growth_kib.values())
        private = ", ".join(f"{name} {mib}" for name, mib in self.private_mib.items())
        lines += [f"Private memory in MiB: {private}."]
        return "\n".join([*lines, f"All healed; no leak. Memory grew by {growth} KiB at most."])

    def _row(self, family, name, count, goal):
        times = self._recoveries[name]
        return {
            "family": family,
            "fault": name,
            "count": count,
            "alone": None if name == _OVERLAPS else len(times),  # Only these are timed here.
            "median_ms": round(statistics.median(times) * 1000, 1) if times else None,
            "worst_ms": round(max(times) * 1000, 1) if times else None,
            "goal_ms": round(goal * 1000) if goal else None,
            "over_goal": sum(each > goal for each in times) if goal else None,
        }
