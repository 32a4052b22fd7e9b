"""The examples' pods, before a real API server."""

from tests.discovery.kinds.native.test_examples import EXAMPLES, workload_of


def test_the_api_server_accepts_every_examples_pod(cluster):
    files = [word for example in EXAMPLES for word in ("--filename", workload_of(example))]
    accepted = cluster.kubectl("create", "--dry-run=server", "--output", "name", *files)
    assert [each.partition("/")[2] for each in accepted.split()] == [e.name for e in EXAMPLES]
