import pytest

from tests.rigs import machine
from tests.rigs.gpus import Driver


@pytest.fixture
def driver(folder, service):
    made = Driver(folder / "driver")
    service.environment.update(made.environment)
    return made


@pytest.fixture
def configure(service, driver):
    """Writes a config with this `gpus` section, and with `beside` at its top level."""

    def write(beside=None, **gpus):
        return service.configure(gpus={"devRoot": str(driver.root), **gpus}, **(beside or {}))

    return write


@pytest.fixture
def cover(root):
    """Puts a folder of ours over one of the kernel's, in this run's own mount namespace."""
    covered = []

    def mount(ours, kernels):
        machine.run("mount", "--bind", ours, kernels)
        covered.append(kernels)

    yield mount
    for each in covered:
        machine.run("umount", "--lazy", each)
