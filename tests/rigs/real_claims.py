"""Claims, the pods that use them and the slices that they draw on, on the real cluster."""

import json

from tests.rigs.kubernetes import busybox, is_running
from tests.rigs.service import DOMAIN
from tests.rigs.waiting import wait_until

DRIVER = f"devherd.{DOMAIN}"
GROUP = "resource.k8s.io"
DEVICE_CLASS = f"disk.{DOMAIN}"


def having(attribute, value):
    """A CEL selector."""
    return f'device.attributes["{DRIVER}"].{attribute} == {json.dumps(value)}'


def attributes_of(device):
    typed = device.get("basic", device)["attributes"]
    return {name: value for name, one in typed.items() for value in one.values()}


class Claims:
    def __init__(self, cluster):
        self._cluster = cluster
        groups = cluster.get("/apis")["groups"]
        versions = [v["version"] for g in groups if g["name"] == GROUP for v in g["versions"]]
        # The newest that is served, or None.
        self.version = next((v for v in ("v1", "v1beta2", "v1beta1") if v in versions), None)

    def create_classes(self, service, *arguments):
        printed = service.cli("device-classes", "--api-version", self.version, *arguments)
        assert printed.returncode == 0, printed.stderr
        self._cluster.kubectl("create", "--filename=-", stdin=printed.stdout)

    def create(self, name, **requests):
        """Each request is for one device, and has a CEL selector or None."""
        self._create("ResourceClaim", name, self._spec(requests))

    def create_template(self, name, **requests):
        self._create("ResourceClaimTemplate", name, {"spec": self._spec(requests)})

    def run_pod(self, name, *, claim=None, template=None, containers=None):
        """Without waiting. `containers` gives each its request; by default one has them all."""
        # Kubernetes 1.34.3 shows health only if the pod calls a claim by the claim's own name.
        own = {"name": claim or template}
        source = {"resourceClaimName": claim} if claim else {"resourceClaimTemplateName": template}
        members = [
            busybox(container, claims=[own | {"request": request}])
            for container, request in (containers or {"main": ""}).items()
        ]
        self._cluster.run_pod(name, {}, containers=members, resourceClaims=[own | source])

    def start_pod(self, name, selector=None):
        """Return once it runs, with a claim of the same name."""
        self.create(name, disk=selector)
        self.run_pod(name, claim=name)
        self._cluster.wait_running(name)

    def wait_for_retry(self, pod):
        """Until it runs. Left alone, the kubelet repeats a failed prepare only after some 70 s."""
        wait_until(
            lambda: is_running(self._cluster.nudge(pod)),
            lambda: f"pod {pod} to run: {self._cluster.events(pod)}",
            60,
        )

    def health(self, pod):
        """Of each device, as the pod's status shows it."""
        (container,) = self._cluster.pod(pod)["status"]["containerStatuses"]
        claims = container.get("allocatedResourcesStatus", [])
        return [device["health"] for claim in claims for device in claim.get("resources", [])]

    def slices(self):
        return self._cluster.get(f"/apis/{GROUP}/{self.version}/resourceslices")["items"]

    def devices(self):
        return [device for each in self.slices() for device in each["spec"].get("devices") or []]

    def labels(self):
        return sorted(attributes_of(device)["label"] for device in self.devices())

    def wait_for_offer(self, *partitions):
        wanted = sorted(partition.label for partition in partitions)
        wait_until(
            lambda: self.labels() == wanted,
            lambda: f"the slices to hold {wanted}; they hold {self.labels()}",
        )

    def release_all(self):
        """Needs the driver, since a pod ends only once its claims are unprepared."""
        kinds = "pods,resourceclaims,resourceclaimtemplates"
        self._cluster.kubectl("delete", kinds, "--all", "--grace-period=1", "--timeout=30s")

    def close(self):
        self._cluster.kubectl("delete", "resourceslices,deviceclasses", "--all")

    def _create(self, kind, name, spec):
        head = {"apiVersion": f"{GROUP}/{self.version}", "kind": kind, "metadata": {"name": name}}
        self._cluster.create(head | {"spec": spec})

    def _spec(self, requests):
        return {"devices": {"requests": [self._request(*each) for each in requests.items()]}}

    def _request(self, name, selector):
        selectors = [{"cel": {"expression": selector}}] if selector else []
        fields = {"deviceClassName": DEVICE_CLASS, "selectors": selectors}
        return {"name": name} | (fields if self.version == "v1beta1" else {"exactly": fields})
