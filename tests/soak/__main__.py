"""Cause seeded random faults, and fail on any wrong final state or leak."""

import argparse
import json
import random
import re
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import yaml

import chassis  # noqa: F401  (sets gRPC's variables before anything imports it)
from tests.rigs import machine
from tests.soak import census
from tests.soak.episode import play
from tests.soak.faults import load_faults
from tests.soak.plan import WARM_AT, make_plan
from tests.soak.results import Results
from tests.soak.world import running_world


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--faults", type=int, default=1000, help="how many (default: 1000)")
    parser.add_argument("--seed", type=int, default=1, help="(default: 1)")
    parser.add_argument("--only", default="", metavar="REGEX", help="faults with such a name")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.add_argument(
        "--config",
        type=yaml.safe_load,
        default={},
        metavar="YAML",
        help="more config keys, such as 'isolation: shared'",
    )
    arguments = parser.parse_args()
    arguments.kinds = [each for each in load_faults() if re.search(arguments.only, each.name)]
    if not arguments.kinds:
        parser.error(f"no fault matches {arguments.only!r}")
    if not isinstance(arguments.config, dict):
        parser.error("--config takes keys with values, such as 'isolation: shared'")
    return arguments


def soak(world, plan, results):
    world.prove_all()
    first = warm = census.take(world)
    for number, episode in enumerate(plan):
        if number == int(len(plan) * WARM_AT):
            world.service.http("/metrics")  # The first scrape loads a library.
            warm = census.take(world)
        if number and number % 100 == 0:
            print(f"{results.faults} faults healed", file=sys.stderr)
        results.doing = f"episode {number}: {episode}"
        results.record(episode, play(world, episode))
    results.doing = "the final checks"
    world.prove_all()
    results.memory_growth_kib = census.check(world, first, warm)
    results.private_mib = census.private_memory(world)


def main():
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Loop devices would outlive us.
    machine.enter()
    if not machine.is_private:
        sys.exit(f"the soak needs root and namespaces ({machine.why_not_private})")
    chance = random.Random(arguments.seed)
    plan = make_plan(arguments.kinds, arguments.faults, chance)
    results = Results(arguments.kinds, arguments.seed)
    with (
        tempfile.TemporaryDirectory(prefix="dh", dir="/tmp") as folder,
        running_world(Path(folder), arguments.config, chance) as world,
    ):
        try:
            soak(world, plan, results)
        except Exception as error:
            traceback.print_exc()
            results.failure = f"{results.doing}: {str(error)[:1000]}"
            descriptor, log = tempfile.mkstemp(prefix="devherd-soak-", suffix=".log")
            with open(descriptor, "wb") as copy:
                copy.write(world.service.output.read_bytes())
            print(f"devherd's log is kept in {log}", file=sys.stderr)
    print(json.dumps(results.summary(), indent=2) if arguments.json else results.table())
    return 1 if results.failure else 0


if __name__ == "__main__":
    sys.exit(main())
