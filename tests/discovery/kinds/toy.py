"""A whole kind in one file: dice, with as many faces as a helper process reports.

Run as a module, it is `devherd` with one more line in its table.
"""

import asyncio
import sys

from chassis.process.memory import Helper
from chassis.process.reporter import Reporter
from chassis.process.reports import read_report
from devherd.cli import main
from discovery.config.schema import Config
from discovery.config.section import Offered
from discovery.config.values import Name
from discovery.hardware.footprints import members_at
from discovery.hardware.view import Needs
from discovery.kinds.kind import ONE_PER_ENTRY, HelperProcess, Kind
from discovery.kinds.table import KINDS
from discovery.rules.conditions import path_is
from discovery.rules.rule import Proposal, Rule
from discovery.rules.unit import Node, Unit

SOURCE = "/dev/urandom"


class Die(Offered):
    name: Name


class ToyConfig(Config):
    dice: list[Die] = []  # noqa: RUF012


def rules(config, context):
    return [rule_for(entry, context) for entry in config.dice]


def rule_for(entry, context):
    resource = f"{context.domain}/{entry.name}"

    def evaluate(hardware):
        for match in hardware.matches[SOURCE]:
            faces = hardware.reports["roller"]
            unit = Unit(
                name="die",
                ids=("die",),
                members=tuple(members_at(match, hardware.devices)),
                nodes=(Node(match.path, "/dev/die", "r"),),
                env={"FACES": str(faces)},
                problem="" if faces else "nobody has counted its faces",
            )
            yield Proposal(resource, unit)

    return Rule(
        label=f"dice '{entry.name}'",
        title=resource,
        policy=context.policy(entry),
        evaluate=evaluate,
        needs=Needs(globs=frozenset({SOURCE})),
        selectors=[(path_is(SOURCE),)],
    )


async def serve(settings):
    Reporter(settings.runtime_dir, "roller", lambda: {"faces": 6}).touch(0)
    await asyncio.Event().wait()


class Faces:
    def __init__(self, settings):
        self._runtime = settings.runtime_dir

    def latest(self, questions):
        return read_report(self._runtime, "roller").get("content", {}).get("faces")

    for_command = latest


KIND = Kind(
    keys={"dice": ONE_PER_ENTRY},
    section=f"{__name__}:ToyConfig",
    rules=f"{__name__}:rules",
    process=HelperProcess(
        helper=Helper("roller", "the roller", mib=7, without_it="dice are not offered"),
        serve=f"{__name__}:serve",
        follower=f"{__name__}:Faces",
    ),
)

if __name__ == "__main__":
    KINDS.append(KIND)
    sys.exit(main())
