"""The examples' pods, before a real API server."""

from tests.discovery.kinds.native.test_examples import EXAMPLES


def test_the_api_server_accepts_every_examples_pod(cluster):
    files = [word for example in EXAMPLES for word in ("--filename", str(example / "pod.yaml"))]
    accepted = cluster.kubectl("create", "--dry-run=server", "--output", "name", *files)
    assert accepted.split() == [f"pod/{example.name}" for example in EXAMPLES]
