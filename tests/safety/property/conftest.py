import pytest

from tests.safety.property.sysfs import empty_folders


@pytest.fixture(autouse=True)
def _generated_hardware_only(root):
    with empty_folders():
        yield
