import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.conftest import leave_out
from tests.rigs.machine import outside

CHECKOUT = Path(__file__).parents[2]
CHART = CHECKOUT / "deploy" / "chart"


class Refused(Exception):
    pass


@pytest.fixture(scope="session")
def helm():
    command = [*outside(), CHECKOUT / "scripts" / "need-helm"]
    found = subprocess.run(command, capture_output=True, text=True, check=False)
    if found.returncode:
        leave_out("chart", f"it needs Helm ({found.stderr.strip()})")
    return found.stdout.strip()


@pytest.fixture
def prometheus(folder):
    """The folder of its programs. They are unpacked, as installing them starts a server."""
    found = Path(shutil.which("promtool") or Path(sys.prefix) / "bin" / "promtool").parent
    if not (found / "prometheus").exists():
        unpack = 'cd "$1" && apt-get download prometheus && dpkg -x ./*.deb .'
        command = [*outside(), "sh", "-c", unpack, "sh", folder]
        if subprocess.run(command, capture_output=True, check=False).returncode:
            leave_out("monitoring", "it needs the package prometheus")
        for name in ("promtool", "prometheus"):  # Another worker may be running one.
            draft = shutil.move(folder / "usr" / "bin" / name, found / f".{folder.name}")
            os.replace(draft, found / name)
    return found


@pytest.fixture
def render(helm):
    """The chart's objects, as lists by kind."""

    def rendered(*flags, release="devherd", **values):
        command = [helm, "template", release, CHART, "--kube-version=1.34.0", "--values=-", *flags]
        done = subprocess.run(
            command, input=json.dumps(values), capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise Refused(done.stderr)
        objects = {}
        for each in filter(None, yaml.safe_load_all(done.stdout)):
            objects.setdefault(each["kind"], []).append(each)
        return objects

    return rendered
