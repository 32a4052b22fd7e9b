import pytest


@pytest.fixture
def check(service):
    """What `devherd check` says of these rules: units by resource name, and the warnings."""

    def checked(*rules, **config):
        result = service.configure(resources=rules, **config).cli_json("check")
        units = {each["name"].partition("/")[2]: each["units"] for each in result["resources"]}
        return units, [each for each in result["warnings"] if "udevd not found" not in each]

    return checked
