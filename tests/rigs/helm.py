"""devherd's image and chart on the real cluster. Run `image/build.sh` before the cluster starts."""

import contextlib
import http.client
import json
import time
from pathlib import Path

from tests.rigs.kubernetes import CommandError
from tests.rigs.machine import run
from tests.rigs.waiting import wait_until

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy" / "chart"
IMAGE = "localhost/devherd:0.1.0"
# As in the plain manifest, and apart from the pods that tests make and delete.
NAMESPACE = "kube-system"


def import_image(*other_tags):
    run("ctr", "images", "import", run(ROOT / "tests/rigs/image/build.sh").strip())
    for tag in other_tags:
        run("ctr", "images", "tag", "--force", IMAGE, f"{IMAGE.partition(':')[0]}:{tag}")


class Release:
    """Its name must contain "devherd", as it is then also the DaemonSet's."""

    def __init__(self, cluster, name="devherd"):
        self.name = name
        self._cluster = cluster
        self._helm = run(ROOT / "scripts/need-helm").strip()

    def helm(self, command, *args, stdin=""):
        """Return the standard output, or fail with all of the output."""
        return run(self._helm, "--namespace", NAMESPACE, command, self.name, *args, input=stdin)

    def install(self, **values):
        """Return once the pod is ready."""
        self.helm("install", CHART, "--timeout=90s", "--values=-", stdin=json.dumps(values))
        self.wait_until_ready()

    def upgrade(self, **values):
        """Without waiting for the pod. Values that are not given stay."""
        options = ("--timeout=90s", "--reuse-values", "--values=-")
        self.helm("upgrade", CHART, *options, stdin=json.dumps(values))

    def uninstall(self):
        """Return once the pod is gone."""
        self.helm("uninstall", "--ignore-not-found")
        wait_until(lambda: not self.pods(), f"the pods of {self.name} to go", 60)

    def pods(self):
        selector = f"labelSelector=app.kubernetes.io/instance={self.name}"
        return self._cluster.get(f"/api/v1/namespaces/{NAMESPACE}/pods?{selector}")["items"]

    def pod_name(self):
        (pod,) = self.pods()
        return pod["metadata"]["name"]

    def wait_until_ready(self, image=IMAGE):
        """Until there is just one pod, which has this image and is ready."""

        def ready():
            pods = self.pods()
            return len(pods) == 1 and _image(pods[0]) == image and is_ready(pods[0])

        wait_until(ready, lambda: f"{self.name} to be ready with {image}: {self._describe()}", 90)

    def wait_for_probe(self):
        """Until the route that the kubelet probes answers. Returns its port."""
        (pod,) = self.pods()
        port = pod["spec"]["containers"][0]["readinessProbe"]["httpGet"]["port"]
        wait_until(lambda: answers_probe(port), f"{self.name} to be ready on port {port}")
        return port

    def nudge_until(self, condition):
        """A change to a pod makes the kubelet update its volumes."""

        def nudged():
            self.kubectl("annotate", "--overwrite", "pod", self.pod_name(), f"at={time.time()}")
            return condition()

        wait_until(nudged, f"the volumes of {self.name} to change", 120)

    def kubectl(self, *args, stdin=None):
        return self._cluster.kubectl("--namespace", NAMESPACE, *args, stdin=stdin)

    def exec(self, *command):
        return self.kubectl("exec", self.pod_name(), "--", *command)

    def token(self):
        return self.exec("cat", "/var/run/secrets/kubernetes.io/serviceaccount/token")

    def logs(self):
        return self.kubectl("logs", self.pod_name())

    def _describe(self):
        selector = f"--selector=app.kubernetes.io/instance={self.name}"
        described = self.kubectl("describe", "pods", selector)
        try:
            return described + self.kubectl("logs", selector, "--tail=30")
        except CommandError as error:
            return f"{described}{error}"


def answers_probe(port):
    server = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    with contextlib.closing(server), contextlib.suppress(ConnectionError):
        server.request("GET", "/readyz")
        return server.getresponse().status == http.client.OK
    return False


def is_ready(pod):
    statuses = pod["status"].get("containerStatuses", [])
    return bool(statuses) and all(status["ready"] for status in statuses)


def _image(pod):
    return pod["spec"]["containers"][0]["image"]
