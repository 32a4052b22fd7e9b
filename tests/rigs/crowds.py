"""Many resources, IDs, commands or scrapes at once."""

import http.client
from concurrent.futures import ThreadPoolExecutor

from chassis.names import KEEPER
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

COMMANDS = (
    ("status",),
    ("status", "--json"),
    ("explain", "r0", "--json"),
    ("devices",),
    ("check", "--json"),
    ("check", "--against-kubelet"),
)


def resources(count, ids=1):
    """Rules in generic-device-plugin's dialect, whose IDs are long, for r0, r1 and so on."""
    group = {"count": ids, "paths": [{"path": "/dev/null"}]}
    return [{"name": f"r{number}", "groups": [group]} for number in range(count)]


def wait_for_lists(kubelet, count, ids=1, timeout=60):
    def listed():
        return sum(len(kubelet.devices(resource(f"r{n}")) or ()) == ids for n in range(count))

    wait_until(lambda: listed() == count, lambda: f"{count} lists; there are {listed()}", timeout)


def at_once(work, arguments):
    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(work, arguments))


def run_each_twice_at_once(service, wrapper, commands=COMMANDS):
    """As `kubectl exec` would, in the service's cgroup."""
    for command in commands:
        for done in at_once(lambda words: service.cli(*words, wrapper=wrapper), [command] * 2):
            assert (done.returncode, done.stderr) == (0, ""), (
                command,
                done.stdout[-500:],
                done.stderr,
            )


def scrape_at_once(service, count):
    """Every request is sent before any answer is read. Returns the status codes."""
    port = service.report(KEEPER)["content"]["port"]
    clients = [http.client.HTTPConnection("127.0.0.1", port, timeout=120) for _ in range(count)]
    for client in clients:
        client.request("GET", "/metrics")

    def read(client):
        try:
            response = client.getresponse()
            assert b"devherd_ready" in response.read()
            return response.status
        finally:
            client.close()

    return at_once(read, clients)
