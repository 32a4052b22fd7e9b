"""Fixtures for the built image and its chart, with the default security settings."""

import contextlib
import shutil

import pytest

from tests.image.configs import NEXT_TAG, PLUGINS, STATE_ROOT
from tests.rigs.helm import Release, import_image
from tests.rigs.kubernetes import Cluster
from tests.rigs.real_claims import Claims
from tests.rigs.udevd import Udevd


@pytest.fixture(scope="session")
def cluster():
    made = Cluster()
    import_image(NEXT_TAG)
    return made


@pytest.fixture(scope="session")
def udevd(cluster):
    """One for the whole run, since a pod stays with the /run/udev that it has mounted."""
    with contextlib.closing(Udevd()) as made:
        made.start()
        yield made


@contextlib.contextmanager
def releases(cluster):
    made = []

    def make(name="devherd"):
        made.append(Release(cluster, name))
        return made[-1]

    try:
        yield make
        Claims(cluster).release_all()
    finally:
        for release in made:
            release.uninstall()
        shutil.rmtree(STATE_ROOT, ignore_errors=True)


@pytest.fixture
def new_release(cluster, new_disk):
    """Not installed yet. Pods and releases end before the disks go."""
    with releases(cluster) as make:
        yield make


@pytest.fixture
def release(new_release):
    return new_release()


@pytest.fixture(scope="module")
def installed(cluster, udevd):
    """One release for a module's tests."""
    with releases(cluster) as make:
        release = make()
        release.install(config=PLUGINS)
        yield release


@pytest.fixture
def claims(cluster):
    with contextlib.closing(Claims(cluster)) as made:
        yield made
