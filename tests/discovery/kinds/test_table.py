"""A new kind is one file and one line in the table. `toy.py` is such a file."""

import json
import sys
from pathlib import Path

import pytest

from chassis.process.memory import Budget
from tests.rigs import service as rig

DIE = rig.resource("d6")


@pytest.fixture
def toy(service, folder, monkeypatch):
    command = folder / "toy"
    command.write_text(
        f'#!/bin/sh\nexec {sys.executable} {Path(__file__).with_name("toy.py")} "$@"'
    )
    command.chmod(0o755)
    monkeypatch.setattr(rig, "DEVHERD", str(command))
    return service.configure(dice=[{"name": "d6"}])


def test_it_is_served_with_its_helper_and_explained(toy, kubelet):
    toy.start()
    kubelet.wait_for_list(DIE, ["die"])
    answer = kubelet.admit("player", DIE).answer
    assert [(d.host_path, d.container_path) for d in answer.devices] == [
        ("/dev/urandom", "/dev/die")
    ]
    assert answer.envs["FACES"] == "6"
    assert f"roller: pid {toy.pid('roller')}" in toy.cli("status").stdout

    explained = toy.cli_json("explain", "/dev/urandom")
    [resource] = explained["resources"]
    assert (explained["live"], resource["name"], resource["rule"]) == (True, DIE, "dice 'd6'")
    assert resource["units"][0]["holders"] == ["default/player"]
    [miss] = toy.cli_json("explain", "/dev/zero")["misses"]
    assert (miss["rule"], miss["conditions"][0]["wanted"]) == ("dice 'd6'", "/dev/urandom")


def test_it_is_in_the_schema_and_in_the_memory_estimate(toy):
    schema = json.loads(toy.cli("schema").stdout)
    assert schema["properties"]["dice"]["items"] == {"$ref": "#/$defs/Die"}
    assert toy.cli_json("check")["memory_mib"] == Budget().needed_mib(1) + 7


def test_its_mistakes_are_found_like_any_other(toy):
    done = toy.configure(dice=[{"nmae": "d6"}]).cli("check")
    assert done.returncode == 2
    assert "unknown key 'nmae' in dice[0]; did you mean 'name'?" in done.stderr
