"""`devherd check --against-kubelet`. A devherd with the old config plays the old plugin."""

import pytest

from tests.rigs.service import resource


def device(name="zero", count=2, **path):
    return {"name": name, "groups": [{"count": count, "paths": [{"path": "/dev/zero", **path}]}]}


@pytest.fixture
def compare(service, kubelet, folder):
    service.configure(devices=[device()]).start().wait_until_ready()
    kubelet.admit("web", resource("zero"), count=2)
    service.config = folder / "new.yaml"

    def differences(**config):
        arguments = (
            "check",
            "--config",
            str(service.configure(**config).config),
            "--against-kubelet",
        )
        compared = service.cli_json(*arguments)["against_kubelet"]
        found = [f"{each['resource']}: {text}" for each in compared for text in each["differences"]]
        done = service.cli(*arguments)
        assert done.returncode == bool(found)
        assert all(line in done.stdout for line in found)
        return "\n".join(found)

    return differences


def test_the_same_config_makes_no_difference(compare):
    assert compare(devices=[device()]) == ""


def test_a_held_id_that_would_go_is_named_with_its_pod(compare):
    assert "example.com/zero: default/web holds '" in compare(devices=[device(count=1)])


def test_another_container_path_is_a_difference(compare):
    found = compare(devices=[device(mountPath="/dev/nought")])
    assert "/dev/nought is absent now and would be /dev/zero (mrw)" in found


def test_a_wrong_domain_or_name_shows_both_resources(compare):
    assert "example.com/zero: 2 IDs would go" in compare(devices=[device()], domain="other.example")
    assert "example.com/zeros: 2 IDs would be new" in compare(devices=[device("zeros")])


def test_without_a_kubelet_it_says_so(service):
    done = service.configure(devices=[device()]).cli("check", "--against-kubelet")
    assert done.returncode == 1
    assert done.stderr.startswith("devherd: cannot ask the kubelet")
