"""The benchmark runs to its end. Its figures are not judged here."""

import json
import shlex
import sys

from tests.rigs.helm import ROOT
from tests.rigs.machine import run
from tests.rigs.service import DEVHERD


def test_any_command_is_timed_against_the_baselines(root, folder):
    command = f"{shlex.quote(DEVHERD)} --config {{generic_config}} --state-dir {{state}}"
    options = ("--resources", "2", "--samples", "1", "--only", "unplug", "--isolation")
    written = ("--json", folder / "figures.json")
    table = run(
        sys.executable, "-m", "tests.bench", *options, "--command", command, *written, cwd=ROOT
    )
    figures = json.loads((folder / "figures.json").read_text())["figures"]
    assert {(f["measure"], f["baseline"]) for f in figures if f["subject"] == "devherd"} == {
        ("cold start", "bare grpcio"),
        ("unplug", "udevd"),
        ("replug", "udevd"),
    }
    assert all(each["median"] > 0 for each in figures)
    assert len(table.splitlines()) == 1 + len(figures)
