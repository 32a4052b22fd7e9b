"""The real one-node cluster, for tests that `tests/rigs/cluster/run.sh` has started inside it."""

import contextlib
import http.client
import json
import os
import socket
import ssl
import subprocess
import time
from pathlib import Path
from signal import SIGTERM

import yaml

from tests.rigs.waiting import wait_until

NODE = "rig"
IMAGE = "localhost/busybox:rig"
NAMESPACE = "/api/v1/namespaces/default"
KUBELET_ROOT = Path("/var/lib/kubelet")
KUBELET_SOCKET = f"{KUBELET_ROOT}/device-plugins/kubelet.sock"
KUBELET_SCRIPT = Path(__file__).parent / "cluster" / "kubelet.sh"

# What kubectl says when an exec never reached the container, as just after a kubelet restart.
NOT_DELIVERED = ("error dialing backend", "unable to upgrade connection")


class CommandError(AssertionError):
    """A command ended with a status other than 0. The message holds its output."""


class Cluster:
    def __init__(self):
        # Anywhere else, kubectl would act on whichever cluster the developer last used.
        if "DEVHERD_TEST_CLUSTER" not in os.environ or socket.gethostname() != NODE:
            raise RuntimeError("not inside the test cluster: use tests/rigs/cluster/run.sh")
        self.logs = Path(os.environ["DEVHERD_TEST_CLUSTER"]) / "log"
        config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
        self._token = config["users"][0]["user"]["token"]
        authority = config["clusters"][0]["cluster"]["certificate-authority"]
        self._tls = ssl.create_default_context(cafile=authority)

    def kubectl(self, *args, stdin=None):
        """Return the standard output, or raise `CommandError`."""
        return _run("kubectl", *args, stdin=stdin)

    def run_pod(self, name, limits, *, shell_code=None, **spec):
        """Create a busybox pod without waiting. It idles unless given `shell_code`.

        Other keywords become fields of the pod's spec, such as `nodeName=NODE`.
        """
        container = busybox("main", limits=limits)
        if shell_code:
            container["command"] = ["sh", "-c", shell_code]
        defaults = {
            "containers": [container],
            "restartPolicy": "Always",
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": False,
        }
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}
        self.create(pod | {"spec": defaults | spec})

    def run_deployment(self, name, limits, **container):
        """Of one busybox pod, without waiting. Keywords become fields of its container."""
        spec = {
            "containers": [busybox("main", limits=limits) | container],
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": False,
        }
        template = {"metadata": {"labels": {"app": name}}, "spec": spec}
        deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}}
        selector = {"matchLabels": {"app": name}}
        self.create(deployment | {"spec": {"selector": selector, "template": template}})

    def pods_of(self, deployment):
        return self.get(f"{NAMESPACE}/pods?labelSelector=app={deployment}")["items"]

    def wait_for_pod_of(self, deployment, other_than=None, timeout=60):
        """The name of its running pod."""

        def running():
            names = (
                each["metadata"]["name"] for each in self.pods_of(deployment) if is_running(each)
            )
            return next((name for name in names if name != other_than), None)

        return wait_until(
            running, lambda: f"a pod of {deployment}: {self.pods_of(deployment)}", timeout
        )

    def node_events(self):
        events = self.get(
            f"{NAMESPACE}/events?fieldSelector=source=devherd,involvedObject.kind=Node"
        )
        return [f"{event['reason']}: {event['message']}" for event in events["items"]]

    def create(self, manifest):
        self.kubectl("create", "--validate=false", "--filename=-", stdin=json.dumps(manifest))

    def pod(self, name):
        return self.get(f"{NAMESPACE}/pods/{name}")

    def node(self):
        return self.get(f"/api/v1/nodes/{NODE}")

    def wait_running(self, name, timeout=60):
        """Return the pod once its containers run. Fail at once if the pod has ended for good."""

        def running():
            pod = self.pod(name)
            status = _container_status(pod)
            if status.get("lastState") and "running" not in status["state"]:
                pod = self.nudge(name)
            phase = pod["status"]["phase"]
            assert phase not in ("Failed", "Succeeded"), f"pod {name} {phase}: {self.events(name)}"
            return pod if is_running(pod) else None

        return wait_until(running, lambda: f"pod {name} to run: {self.events(name)}", timeout)

    def exec(self, name, shell_code, container="main"):
        """Return what `shell_code` prints in the pod, or raise `CommandError` if it fails."""
        output = refusal = None

        def delivered():
            nonlocal output, refusal
            try:
                output = self.kubectl("exec", name, "-c", container, "--", "sh", "-c", shell_code)
            except CommandError as error:
                if not any(text in str(error) for text in NOT_DELIVERED):
                    raise
                refusal = error
            return output is not None

        wait_until(delivered, lambda: f"a shell in pod {name}: {refusal}")
        return output

    def restart_container(self, name):
        """Kill the pod's container, and wait until the kubelet has started another."""
        refusal = self.try_restart(name)
        assert not refusal, f"pod {name} did not restart: {refusal}"

    def try_restart(self, name):
        """Kill the pod's container. Returns why the next could not be made; None once it runs."""
        container = _container_status(self.wait_running(name))
        task = container["containerID"].removeprefix("containerd://")
        _run("ctr", "tasks", "kill", "--signal", "KILL", task)

        def decided():
            status = _container_status(self.nudge(name))
            state = status["state"]
            if state.get("waiting", {}).get("reason", "").startswith("CreateContainer"):
                return state["waiting"]
            return status["containerID"] != container["containerID"] and state.get("running")

        outcome = wait_until(decided, lambda: f"pod {name} to restart: {self.events(name)}", 60)
        return outcome.get("message")

    def nudge(self, name):
        """However short the back-off, the kubelet looks again only after 10 s or a pod update."""
        note = f"nudged={time.monotonic()}"
        return json.loads(self.kubectl("annotate", "--overwrite", "-ojson", "pod", name, note))

    def delete_pods(self):
        self.kubectl("delete", "pods", "--all", "--grace-period=0", "--force")

    def delete_pod(self, name):
        """Return once the pod, if there is one, has stopped and is gone. Needs the kubelet."""
        # With no grace period the API server would drop the pod while its container still ran.
        self.kubectl("delete", "pod", name, "--grace-period=1", "--ignore-not-found")

    def events(self, name):
        """The events of a pod that still exists, oldest first, each as "Reason: message"."""
        uid = self.pod(name)["metadata"]["uid"]
        events = self.get(f"{NAMESPACE}/events?fieldSelector=involvedObject.uid={uid}")["items"]
        events.sort(key=lambda event: int(event["metadata"]["resourceVersion"]))
        return [f"{event['reason']}: {event['message']}" for event in events]

    def allocatable(self, resource):
        """How many of an extended resource the node offers: 0 if it has never heard of it."""
        count = self.node()["status"]["allocatable"].get(resource, "0")
        # Kubernetes writes 1000 as "1k".
        return int(count.replace("k", "000"))

    def stop_kubelet(self, signal=SIGTERM):
        """Return once the kubelet has exited. Containers keep running."""
        _run(KUBELET_SCRIPT, "stop", int(signal))

    def start_kubelet(self):
        """Start the kubelet unless it runs, and return once device plugins can register."""
        _run(KUBELET_SCRIPT, "start")
        wait_until(_kubelet_listens, f"the kubelet to listen (see {self.logs}/kubelet.log)")

    def restart_kubelet(self, signal=SIGTERM):
        self.stop_kubelet(signal)
        self.start_kubelet()

    def get(self, path):
        """Without kubectl, which would take a whole core when it is polled."""
        code, found = self.request("GET", path)
        assert code == http.client.OK, f"GET {path}: {found}"
        return found

    def request(self, method, path, body=None, token=None):
        """The status code and the answer. By default it is made as the administrator."""
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {
            "Authorization": f"Bearer {token or self._token}",
            "Content-Type": f"application/{kind}",
        }
        server = http.client.HTTPSConnection("127.0.0.1", timeout=90, context=self._tls)
        with contextlib.closing(server):
            server.request(method, path, body and json.dumps(body), headers)
            response = server.getresponse()
            return response.status, json.loads(response.read())


def busybox(name, **resources):
    """A container that idles."""
    return {"name": name, "image": IMAGE, "imagePullPolicy": "Never", "resources": resources}


def is_running(pod):
    statuses = pod["status"].get("containerStatuses")
    return bool(statuses) and all("running" in status["state"] for status in statuses)


def _run(*args, stdin=None):
    command = [str(arg) for arg in args]
    result = subprocess.run(
        command, input=stdin or "", capture_output=True, text=True, timeout=90, check=False
    )
    if result.returncode:
        raise CommandError(f"{command} exited {result.returncode}: {result.stdout}{result.stderr}")
    return result.stdout


def _container_status(pod):
    return pod["status"].get("containerStatuses", [{}])[0]


def _kubelet_listens():
    # The socket file outlives the kubelet, so only a connection proves anything.
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(KUBELET_SOCKET) == 0
