"""The dashboard's queries, run by a real Prometheus that scrapes devherd."""

import contextlib
import http.client
import json
import re
import socket
import subprocess
from urllib.parse import urlencode

from chassis.names import KEEPER
from devherd.keeper.metrics import MOST_UNIT_SERIES
from tests.deploy.conftest import CHART
from tests.rigs.service import resource
from tests.rigs.waiting import wait_until

DASHBOARD = json.loads((CHART / "dashboard.json").read_text())
VARIABLES = {"$node": ".*", "$resource": ".*", "$__rate_interval": "1m"}


@contextlib.contextmanager
def scraping(program, folder, port, endpoint):
    """As the PodMonitor's `endpoint` says. Yields a function that gives a query's series."""
    labels = {"instance": "node-1", "namespace": "kube-system", "pod": "devherd-abcde"}
    job = {
        "job_name": "devherd",
        "scrape_interval": "200ms",
        "honor_labels": endpoint["honorLabels"],
        "static_configs": [{"targets": [f"127.0.0.1:{port}"], "labels": labels}],
    }
    (config := folder / "prometheus.json").write_text(json.dumps({"scrape_configs": [job]}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    options = f"--config.file={config}", f"--storage.tsdb.path={folder}/tsdb"

    def query(text):
        with contextlib.closing(http.client.HTTPConnection(address, timeout=30)) as server:
            with contextlib.suppress(ConnectionError):
                server.request("GET", f"/api/v1/query?{urlencode({'query': text})}")
                if (response := server.getresponse()).status != http.client.SERVICE_UNAVAILABLE:
                    answer = json.loads(response.read())
                    assert answer["status"] == "success", (text, answer)
                    return answer["data"]["result"]
            return []

    with subprocess.Popen([program, *options, f"--web.listen-address={address}"]) as process:
        try:
            yield query
        finally:
            process.kill()


def filled(query):
    return re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], query)


def test_every_query_has_an_answer(prometheus, render, service, kubelet, disk, folder):
    partitions = [disk.plug(label) for label in ("db_held", 'db_"gone"\\', "db_free")]
    match = {"subsystem": "block", "properties": {"ID_PART_ENTRY_NAME": "db_.*"}}
    service.configure(resources=[{"name": "db", "match": match}]).start()
    held, gone, free = (f"part-{each.guid}" for each in partitions)
    partitions[2].unplug()
    wait_until(lambda: (kubelet.devices(resource("db")) or {}).get(gone), "the list")
    partitions[1].unplug()
    wait_until(lambda: sum(kubelet.devices(resource("db")).values()) == 1, "the unplugs")
    kubelet.admit("db-0", resource("db"))
    partitions[2].plug()
    service.cli("status")  # It has discovery ask the kubelet now.

    objects = render(podMonitor={"enabled": True}, dashboard={"enabled": True})
    [shipped] = (each for each in objects["ConfigMap"] if "devherd.json" in each["data"])
    assert json.loads(shipped["data"]["devherd.json"]) == DASHBOARD
    [endpoint] = objects["PodMonitor"][0]["spec"]["podMetricsEndpoints"]
    port = service.report(KEEPER)["content"]["port"]
    with scraping(prometheus / "prometheus", folder, port, endpoint) as query:
        answers = {}
        for panel in DASHBOARD["panels"]:
            [text] = (filled(each["expr"]) for each in panel["targets"])
            answers[panel["title"]] = wait_until(lambda t=text: query(t), f"series for {text}")
        for variable in DASHBOARD["templating"]["list"][1:]:
            text, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            assert all(each["metric"][label] for each in query(filled(text)))

    numbers = {title: each[0]["value"][1] for title, each in answers.items()}
    assert [numbers[each] for each in ("Nodes", "Unhealthy units", "Not ready")] == ["1", "1", "0"]
    rows = {row["metric"].pop("device"): row["metric"] for row in answers["Devices"]}
    common = {"instance": "node-1", "resource": resource("db")}
    assert rows == {
        held: common
        | {"label": "db_held", "health": "healthy", "namespace": "default", "pod": "db-0"},
        gone: common | {"label": 'db_"gone"\\', "health": "unhealthy"},
        free: common | {"label": "db_free", "health": "healthy"},
    }


def test_the_series_of_units_are_bounded_and_the_troubled_come_first(service, kubelet, folder):
    (links := folder / "links").mkdir()
    paths = []
    for number in range(MOST_UNIT_SERIES + 5):
        (path := links / f"{number:04}").symlink_to("/dev/null")
        paths.append(path)
    group = {"paths": [{"path": f"{links}/*", "type": "Mount"}]}
    service.configure(devices=[{"name": "many", "groups": [group]}]).start().wait_until_ready()
    paths[-1].unlink()
    wait_until(lambda: service.metric("devherd_unit_info", health="unhealthy"), "its series")
    assert service.metric("devherd_unit_info") == MOST_UNIT_SERIES
    assert service.metric("devherd_unit_info_left_out") == 5
