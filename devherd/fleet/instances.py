"""The chosen nodes, and the devherds that run on them."""

import argparse
from collections import Counter
from dataclasses import dataclass

from chassis.errors import UsageError
from chassis.text import some_of, suggestion
from devherd.fleet.kubectl import CannotAsk, Kubectl, Object

LABEL = "app.kubernetes.io/name=devherd"
_RELEASE = "app.kubernetes.io/instance"


@dataclass(frozen=True, order=True)
class Instance:
    """One release's pod on one node."""

    node: str
    namespace: str
    release: str
    pod: str
    container: str = "devherd"
    version: str = ""
    node_trouble: str = ""  # why nothing on the node can be asked
    pod_trouble: str = ""  # why no command can run in the pod
    has_company: bool = False  # Another release runs on this node.

    @property
    def title(self) -> str:
        return f"{self.node} ({self.namespace}/{self.release})" if self.has_company else self.node

    @property
    def target(self) -> list[str]:
        """For `kubectl exec` and `kubectl logs`."""
        return [f"--namespace={self.namespace}", f"--container={self.container}", self.pod]

    def described(self) -> Object:
        return {"node": self.node, "namespace": self.namespace, "release": self.release}


@dataclass(frozen=True)
class Fleet:
    nodes: dict[str, Object]
    instances: list[Instance]

    @property
    def nodes_without_devherd(self) -> list[str]:
        return sorted(self.nodes.keys() - {each.node for each in self.instances})


def find_fleet(kubectl: Kubectl, arguments: argparse.Namespace) -> Fleet:
    """Make this the first call to the cluster: it lets the user sign in."""
    nodes = _chosen_nodes(kubectl, arguments.node, arguments.selector)
    namespace = arguments.devherd_namespace
    scope = f"--namespace={namespace}" if namespace else "--all-namespaces"
    selector = LABEL + (f",{_RELEASE}={arguments.release}" if arguments.release else "")
    try:
        pods = kubectl.items("pods", scope, f"--selector={selector}")
    except CannotAsk as error:
        if namespace or "Forbidden" not in str(error):
            raise
        raise CannotAsk(f"{error}; name devherd's namespace with --devherd-namespace") from error
    return Fleet(nodes, instances_of(pods, nodes))


def running_fleet(kubectl: Kubectl, arguments: argparse.Namespace) -> Fleet:
    """For commands that have nothing to say without a devherd."""
    fleet = find_fleet(kubectl, arguments)
    absent = fleet.nodes_without_devherd
    if not fleet.instances or (arguments.node and absent):
        release = f" of the release {arguments.release}" * bool(arguments.release)
        namespace = f" in {arguments.devherd_namespace}" * bool(arguments.devherd_namespace)
        raise CannotAsk(
            f"no devherd{release}{namespace} runs on {some_of(absent) or 'any node'}: "
            f"no DaemonSet has a pod there with the label {LABEL}"
        )
    return fleet


def _chosen_nodes(kubectl: Kubectl, names: list[str], selector: str | None) -> dict[str, Object]:
    found = kubectl.items("nodes", f"--selector={selector or ''}", may_prompt=True)
    nodes = {each["metadata"]["name"]: each for each in found}
    if selector and not nodes:
        raise UsageError(f"no node has the labels {selector}")
    for name in (each for each in names if each not in nodes):
        meant = suggestion(name, nodes)
        advice = f"did you mean '{meant}'?" if meant else f"there are {some_of(sorted(nodes), 8)}"
        among = f" with the labels {selector}" if selector else ""
        raise UsageError(f"no node{among} is called '{name}'; {advice}")
    return {name: nodes[name] for name in sorted(names or nodes)}


def instances_of(pods: list[Object], nodes: dict[str, Object]) -> list[Instance]:
    """One for each DaemonSet and node, though two pods overlap during an upgrade."""
    best: dict[tuple[str, str, str], Object] = {}
    for pod in sorted(pods, key=_fitness):
        metadata, node = pod["metadata"], _node_of(pod)
        for owner in metadata.get("ownerReferences") or ():
            if owner["kind"] == "DaemonSet" and node in nodes:  # The chart also has a Job.
                best[node, metadata["namespace"], owner["name"]] = pod
    on_node = Counter(node for node, _, _ in best)
    return sorted(
        Instance(
            node,
            namespace,
            pod["metadata"]["labels"].get(_RELEASE, owner),
            pod["metadata"]["name"],
            _container(pod),
            pod["metadata"]["labels"].get("app.kubernetes.io/version", ""),
            _node_trouble(nodes[node]),
            _pod_trouble(pod),
            on_node[node] > 1,
        )
        for (node, namespace, owner), pod in best.items()
    )


def _node_of(pod: Object) -> str:
    """Until it is scheduled, a DaemonSet's pod names its node only in its affinity."""
    affinity = (pod["spec"].get("affinity") or {}).get("nodeAffinity") or {}
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution") or {}
    fields = (
        f for term in required.get("nodeSelectorTerms", ()) for f in term.get("matchFields", ())
    )
    return str(pod["spec"].get("nodeName") or next((each["values"][0] for each in fields), ""))


def _fitness(pod: Object) -> tuple[bool, bool, bool, str]:
    metadata, is_ready = pod["metadata"], _container_status(pod).get("ready", False)
    stays = "deletionTimestamp" not in metadata
    return not _pod_trouble(pod), stays, is_ready, metadata.get("creationTimestamp") or ""


def _container(pod: Object) -> str:
    names: list[str] = [each["name"] for each in pod["spec"]["containers"]]
    return "devherd" if "devherd" in names else names[0]


def _container_status(pod: Object) -> Object:
    statuses = pod["status"].get("containerStatuses") or ()
    return next((each for each in statuses if each["name"] == _container(pod)), {})


def _pod_trouble(pod: Object) -> str:
    state = _container_status(pod).get("state", {})
    if "running" in state:
        return ""
    reason = (state.get("waiting") or state.get("terminated") or {}).get("reason")
    return f"devherd's container is not running ({reason or pod['status'].get('phase')})"


def _node_trouble(node: Object) -> str:
    """A call to such a node would only wait out its time limit."""
    conditions = {each["type"]: each["status"] for each in node["status"].get("conditions") or ()}
    is_silent = conditions.get("Ready") == "Unknown"
    return "the node is NotReady, and its kubelet has stopped reporting" if is_silent else ""
