"""The soak itself keeps working."""

import json
import random
import subprocess
import sys
from pathlib import Path

from tests.soak.faults import load_faults
from tests.soak.plan import WARM_AT, make_plan


def test_a_plan_is_seeded_has_every_fault_and_kills_nothing_while_memory_is_watched():
    kinds = load_faults()
    plan = make_plan(kinds, 1000, random.Random(7))
    assert plan == make_plan(kinds, 1000, random.Random(7))
    assert sum(len(episode.faults) for episode in plan) == 1000
    assert {episode.fault for episode in plan} == set(kinds)
    assert any(episode.during for episode in plan)
    assert any(episode.after for episode in plan)
    assert not any(f.kills for episode in plan[int(len(plan) * WARM_AT) :] for f in episode.faults)


def test_a_short_soak_passes(udevd, isolation):
    quick = (
        "kubelet restarts|plugged$|SIGKILL of (a plugin|keeper|discovery|the DRA driver$)|wiped$"
    )
    options = ("--faults=15", "--only", quick, "--json", "--config", f"isolation: {isolation}")
    done = subprocess.run(
        [sys.executable, "-m", "tests.soak", *options],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)["faults"] == 15
