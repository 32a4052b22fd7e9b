"""Reading all that bears on one pod, from the API server and the nodes."""

import argparse
import contextlib
from collections.abc import Iterator

from chassis.errors import UsageError
from chassis.names import Api
from devherd.fleet.answers import Answer, Explanation, Status, ask_for, ask_status
from devherd.fleet.asking import Survey, ask_all
from devherd.fleet.diagnosis.case import Case, Verdict, advice
from devherd.fleet.diagnosis.demands import limits_of, title_of, volume_claim_names
from devherd.fleet.instances import Instance, find_fleet
from devherd.fleet.kubectl import CannotAsk, Kubectl, Object

_LIVE = "status.phase!=Succeeded,status.phase!=Failed"
_DEVICE_CLASSES = "deviceclasses.resource.k8s.io"
_MOST_EXPLAINED = 3


class Evidence:
    def __init__(self, kubectl: Kubectl, arguments: argparse.Namespace) -> None:
        self._kubectl, self._parallel = kubectl, arguments.parallel
        self.gaps: list[str] = []  # what could not be read
        fleet = find_fleet(kubectl, arguments)
        pod = self._find_pod(arguments.name, arguments.namespace)
        own = pod["spec"].get("nodeName")
        if own and own not in fleet.nodes and (arguments.node or arguments.selector):
            raise UsageError(f"{title_of(pod)} is on {own}, which is not among the chosen nodes")
        nodes = {name: node for name, node in fleet.nodes.items() if own in (None, name)}
        instances = [each for each in fleet.instances if each.node in nodes]
        self.survey: Survey[Answer[Status]] = ask_all(
            instances, lambda each: ask_status(kubectl, each), self._parallel
        )
        self.case = Case(pod, nodes, {}, {each.node for each in self.survey.unanswered})
        for instance, answer in self.survey.answers.items():
            self.case.statuses.setdefault(instance.node, []).append(answer.read)
        self._read_objects()
        self._read_neighbours()

    def nearest_misses(self, verdict: Verdict) -> Iterator[str]:
        """What a few of the nodes on which a rule matches nothing have instead."""
        for resource, nodes in verdict.unmatched.items():
            allowed = [each for each in dict.fromkeys(nodes) if not verdict.exclusions[each]]
            chosen = [
                each for each in self.survey.answers if each.node in allowed[:_MOST_EXPLAINED]
            ]
            for instance, found in self._explanations(chosen, resource).items():
                yield from (f"on {instance.title}, {each}" for each in _near(found.read))

    def _explanations(
        self, instances: list[Instance], resource: str
    ) -> dict[Instance, Answer[Explanation]]:
        def ask(instance: Instance) -> Answer[Explanation]:
            return ask_for(Explanation, self._kubectl, instance, "explain", resource)

        return ask_all(instances, ask, self._parallel).answers

    def _find_pod(self, name: str, namespace: str | None) -> Object:
        prefix, _, name = name.rpartition("/")
        if prefix in ("deploy", "deployment", "sts", "statefulset", "ds", "daemonset", "job"):
            raise UsageError(f"name one of the {prefix}'s pods; `kubectl get pods` lists them")
        if not name or name.startswith("-"):
            raise UsageError(f"'{name}' is not the name of a pod")
        namespace = namespace if prefix in ("", "po", "pod", "pods") else prefix
        scope = [f"--namespace={namespace}"] if namespace else []
        if pod := self._kubectl.get("pods", name, "--ignore-not-found", *scope):
            return pod
        others = set()
        with contextlib.suppress(CannotAsk):
            others = {each["metadata"]["name"] for each in self._kubectl.items("pods", *scope)}
        where = f"the namespace {namespace}" if namespace else "the context's namespace"
        raise UsageError(f"there is no pod '{name}' in {where}{advice(name, others)}")

    def _read_objects(self) -> None:
        case, pod = self.case, self.case.pod
        own = f"--namespace={pod['metadata']['namespace']}"
        limits = limits_of(pod)
        resources = (each for node in case.nodes for each in case.resources_on(node))
        through_dra = any(each.api == Api.DRA and each.name in limits for each in resources)
        if pod["spec"].get("nodeName"):
            about = f"--field-selector=involvedObject.uid={pod['metadata']['uid']}"
            case.events = list((self._read("events", own, about) or {}).values())
        if pod["spec"].get("resourceClaims") or through_dra:
            case.device_classes = self._read(_DEVICE_CLASSES)
        elif limits.keys() - case.known_names:
            # Another driver's class may give it. A cluster without DRA has no classes to read.
            with contextlib.suppress(CannotAsk):
                case.device_classes = _by_name(self._kubectl.items(_DEVICE_CLASSES))
        if pod["spec"].get("resourceClaims"):
            kind = "resourceclaims.resource.k8s.io"
            try:
                claims = self._kubectl.items(kind, "--all-namespaces")
                case.claims = {title_of(each): each for each in claims}
            except CannotAsk:  # Other namespaces' claims only make the count of free ones surer.
                if (near := self._read(kind, own)) is not None:
                    case.claims = {title_of(each): each for each in near.values()}
        if any(volume_claim_names(pod)):
            case.volume_claims = self._read("persistentvolumeclaims", own)
            case.volumes = self._read("persistentvolumes")
            case.storage_classes = self._read("storageclasses.storage.k8s.io")

    def _read(self, kind: str, *options: str) -> dict[str, Object] | None:
        try:
            return _by_name(self._kubectl.items(kind, *options))
        except CannotAsk as error:
            self.gaps.append(str(error))
            return None

    def _read_neighbours(self) -> None:
        """Only a pod's limits tell how many shares it has. And a node hears of a new pod late."""
        if self.case.pod["status"].get("phase") == "Running":
            return
        limits = limits_of(self.case.pod)
        said = (each.get("message", "") for each in self.case.pod["status"].get("conditions") or ())
        lacking = {name for message in said for name in limits if f"Insufficient {name}" in message}
        in_doubt = [
            instance
            for instance, answer in self.survey.answers.items()
            if any(
                len(unit.users) < len(unit.ids) and (unit.users or resource.name in lacking)
                for resource in answer.read.resources
                if resource.name in limits
                for unit in resource.units
            )
        ]

        def pods_beside(instance: Instance) -> list[Object]:
            selector = f"--field-selector=spec.nodeName={instance.node},{_LIVE}"
            return self._kubectl.items("pods", "--all-namespaces", selector)

        found = ask_all(in_doubt, pods_beside, self._parallel)
        self.case.neighbours = {instance.node: pods for instance, pods in found.answers.items()}
        self.gaps += list(found.unanswered.values())[:1]


def _by_name(objects: list[Object]) -> dict[str, Object]:
    return {each["metadata"]["name"]: each for each in objects}


def _near(explanation: Explanation) -> Iterator[str]:
    for miss in explanation.misses[:1]:
        device = miss.device.get("node") or miss.device.get("name")
        differences = ", ".join(
            f"{each.key} is {each.found or '(none)'} and not {each.wanted}"
            for each in miss.conditions
            if not each.holds
        )
        nearest = f"the nearest device is {device}: {differences}"
        yield f"{device} matches, but: {miss.reason}" if miss.reason else nearest
    yield from explanation.notes[:1]
