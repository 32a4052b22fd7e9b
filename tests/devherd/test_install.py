"""`devherd demo` works however devherd was installed."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.rigs.machine import outside, run
from tests.rigs.service import DEVHERD

CHECKOUT = Path(__file__).parents[2]


def check_demo(command, **options):
    printed = run(*command, "demo", cwd="/", **options)
    for step in (
        "registered demo.example/zero",
        "allocated 'zero'",
        "registered again",
        "respawned",
    ):
        assert step in printed
    assert "2 of the 2 other plugins kept their stream" in printed
    folder = printed.split("path: /tmp/")[1].split("/")[0]
    assert not Path("/tmp", folder).exists()


@pytest.fixture
def sources(folder):
    """A repository of the files as they are now, committed or not."""
    listed = run(
        "git", "-c", "safe.directory=*", "ls-files", "-co", "--exclude-standard", cwd=CHECKOUT
    )
    for name in listed.splitlines():
        if (CHECKOUT / name).is_file() and not name.startswith("tests/"):
            (folder / "sources" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / "sources" / name)
    git = (
        "git",
        "-C",
        folder / "sources",
        "-c",
        "user.name=test",
        "-c",
        "user.email=t@example.com",
    )
    run(*git, "init", "--quiet")
    run(*git, "add", ".")
    run(*git, "commit", "--quiet", "--no-gpg-sign", "--message", "Sources")
    return folder / "sources"


def test_from_a_git_url(sources, folder):
    """pip builds a wheel, and gives it only the dependencies that it declares."""
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    pip = (sys.executable, "-m", "pip", "--python", folder / "venv/bin/python", "install")
    options = ("--quiet", "--no-compile", "--constraint", CHECKOUT / "requirements.lock")
    run(*outside(), *pip, *options, f"git+file://{sources}")
    shutil.rmtree(sources)
    check_demo([folder / "venv/bin/devherd"])


def test_without_privileges():
    """Root's files stay readable, since this Python may be among them."""
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    check_demo([*powerless, DEVHERD])


def test_the_committed_stubs_are_current(folder):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    run("scripts/generate-stubs", folder, cwd=CHECKOUT, env={**os.environ, "PATH": path})

    def stubs(root):
        return {file.name: file.read_text() for file in (root / "protos").glob("*_pb2*")}

    assert "bus_pb2.py" in stubs(folder)
    assert stubs(CHECKOUT) == stubs(folder), "run `make protos`"
