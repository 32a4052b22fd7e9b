"""Which nodes are asked, how, and what is said of those that do not answer."""

import contextlib
import json
import threading

import pytest

from chassis.errors import UsageError
from devherd.fleet.instances import instances_of
from devherd.fleet.options import kubectl_flags, parse
from tests.rigs.fleet_objects import devherd_pod, node, status, waiting
from tests.rigs.fleet_server import FleetServer
from tests.rigs.laptop import Laptop


def answering(done):
    return [each["node"] for each in json.loads(done.stdout)["items"]]


def test_nodes_are_asked_side_by_side_and_chosen_by_label(server, laptop):
    meeting = threading.Barrier(3, timeout=60)
    for name in "abc":
        server.add_node(name, status(), labels={"rack": "7"}, meeting=meeting)
    server.add_node("d", status())
    done = laptop.run("status", "-l", "rack=7", "--json", "--timeout=1m")
    assert (done.returncode, answering(done)) == (0, ["a", "b", "c"])


def test_nodes_that_do_not_answer_are_named_with_the_reason(server, laptop):
    server.add_node("well", status())
    server.add_node("cut-off", status(), is_unreachable=True)
    server.add_node("dead", status(), is_silent=True)
    server.add_node("garbled", status()).answers["status --json"] = {"ready": True}
    server.add_node("starting", status()).answers["status --json"] = ("", 3, "devherd: not running")
    server.add_node("crashing")
    crashing = devherd_pod("crashing", status=waiting("devherd", "CrashLoopBackOff"))
    server.objects["pods"].append(crashing)
    done = laptop.run("status", "-o", "json")
    assert (done.returncode, answering(done)) == (4, ["well"])
    reasons = {each["node"]: each["reason"] for each in json.loads(done.stdout)["unanswered"]}
    assert done.stderr.splitlines() == [f"no answer from {n}: {why}" for n, why in reasons.items()]
    assert "no route to host" in reasons.pop("cut-off")
    assert reasons == {
        "crashing": "devherd's container is not running (CrashLoopBackOff)",
        "dead": "the node is NotReady, and its kubelet has stopped reporting",
        "garbled": "cannot read its answer: Object missing required field `resources`",
        "starting": "not running",
    }


def test_a_node_that_hangs_is_given_up(server, laptop):
    server.add_node("stuck", status(), hangs=True)
    done = laptop.run("get", "--timeout", "200ms")
    assert (done.returncode, done.stderr) == (3, "no answer from stuck: timed out after 0.2 s\n")


def test_kubectls_flags_reach_every_call(server, kubectl, tmp_path):
    with contextlib.closing(FleetServer()) as other:
        other.add_node("there", status())
        laptop = Laptop(tmp_path, kubectl, main=server, other=other)
        flags = ("--context", "other", "status", "--as=jo", "--insecure-skip-tls-verify", "--json")
        assert answering(laptop.run(*flags)) == ["there"]
        assert (server.users, other.users) == (set(), {"jo"})


def test_every_flag_of_kubectl_is_handed_on(laptop):
    listed = laptop.run("options", command=laptop.command[:1]).stdout.split()
    flags = [f"{word.partition('=')[0]}=x" for word in listed if word.startswith("--")]
    flags.remove("--namespace=x")
    assert "--context=x" in flags
    assert sorted(kubectl_flags(parse(["get", *flags]))) == sorted(flags)


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("get --node baer", 2, "no node is called 'baer'; did you mean 'bare'?"),
        ("get --selector rack=9", 2, "no node has the labels rack=9"),
        ("get --node bare,one", 3, "no devherd runs on bare"),
        ("get --context gone", 3, "gone"),
        ("logs --node one --since soon", 3, 'invalid argument "soon" for "--since"'),
        ("logs -f --parallel 1", 2, "allow it with --parallel 2"),
    ],
)
def test_a_wrong_choice_is_named(server, laptop, words, code, message):
    server.add_node("bare")
    server.add_node("one", status())
    server.add_node("two", status())
    done = laptop.run(*words.split())
    assert (done.returncode, done.stdout) == (code, "")
    assert message in done.stderr


def test_a_user_who_may_not_list_all_pods_is_told_what_to_do(server, laptop):
    server.forbidden.add("/api/v1/pods")
    done = laptop.run("get")
    assert done.returncode == 3
    assert "name devherd's namespace with --devherd-namespace" in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["stauts"], "did you mean 'status'"),
        (["get", "--timeout=0"], "'0' is not a duration"),
        (["get", "--timeout=soon"], "'soon' is not a duration"),
        (["get", "--parallel=0"], "'0' is not a number from 1 up"),
        (["get", "-o", "yaml"], "invalid choice: 'yaml'"),
        (["explain", ""], "'' is not a name"),
        (["why"], "required: POD"),
    ],
)
def test_a_bad_option_is_named(words, message):
    with pytest.raises(UsageError, match=message):
        parse(words)


def test_of_two_pods_in_an_upgrade_the_one_that_runs_is_asked():
    old, new = devherd_pod("one"), devherd_pod("one", status=waiting("devherd", "ErrImagePull"))
    new["metadata"] |= {"name": "new", "creationTimestamp": "2026-01-02T00:00:00Z"}
    [asked] = instances_of([old, new], {"one": node("one")})
    assert (asked.pod, asked.title) == (old["metadata"]["name"], "one")
