"""Each command, through the real kubectl and against stand-in nodes."""

import json
import re
import subprocess

import yaml

from tests.rigs.fleet_objects import devherd_pod, offered, pod, status, unit
from tests.rigs.terminal import run_on_terminal
from tests.rigs.waiting import wait_until

STICK = status(offered("zigbee", unit("a", "home/hub", serial="0001", paths=["/dev/ttyUSB0"])))


def rows(text):
    return [re.split(" {2,}", line) for line in text.splitlines()]


def line(second, process, message, **fields):
    time = f"2026-01-01T00:00:0{second}.000000Z"
    return {"time": time, "level": "info", "process": process, "message": message, **fields}


def test_get_lists_every_release_and_version_and_skips_jobs(server, laptop):
    old = {"name": "db_1", "ids": ["x"], "healthy": False, "reason": "gone", "holders": ["s/db-0"]}
    server.add_node("one", STICK)
    server.add_devherd("one", status(offered("db", old)), release="old", namespace="storage")
    server.objects["pods"].append(devherd_pod("one", release="check", owner="Job"))
    done = laptop.run("get")
    assert (done.returncode, done.stderr) == (0, "")
    assert rows(done.stdout) == [
        ["NODE", "RESOURCE", "DEVICE", "HEALTH", "POD"],
        ["one", "example.com/zigbee", "stick a", "Healthy", "home/hub"],
        ["one", "example.com/db", "db_1", "Unhealthy", "s/db-0"],
    ]
    wide = dict(zip(*rows(laptop.run("get", "-owide", "-n", "kube-system").stdout), strict=True))
    assert (wide["SERIAL"], wide["PATHS"]) == ("0001", "/dev/ttyUSB0")


def test_get_reads_what_a_real_devherd_says(server, laptop, service, kubelet, sticks):
    plugged = sticks.plug("radio0")
    service.configure(resources=[sticks.rule("radio"), sticks.rule("modem")]).start()
    service.wait_until_ready()
    kubelet.wait_for_list("example.com/radio", [plugged])
    server.add_node("one", service.cli_json("status"))
    [item] = json.loads(laptop.run("get", "radio", "--output=json").stdout)["items"]
    assert (item["node"], item["unit"], item["healthy"]) == ("one", plugged, True)
    assert item["paths"]
    misspelt = laptop.run("get", "modme")
    assert misspelt.returncode == 2
    assert "did you mean 'modem'?" in misspelt.stderr


def test_status_says_each_trouble_once_with_its_nodes(server, laptop):
    troubled = status(offered("zigbee", unit("a", reason="gone"), reason="waiting for the kubelet"))
    server.add_node("one", troubled)
    server.add_node("two", troubled)
    server.add_node("bare")
    done = laptop.run("status")
    assert done.returncode == 1
    assert rows(done.stdout)[1] == ["one", "kube-system/devherd", "0.1.0", "no", "1", "0/1", "0"]
    assert done.stdout.splitlines()[-3:] == [
        "one, two: not in sync: example.com/zigbee: waiting for the kubelet",
        "one, two: unhealthy: example.com/zigbee 'stick a': gone",
        "bare: no devherd",
    ]


def test_explain_groups_like_answers_and_succeeds_if_one_node_has_it(server, laptop):
    unknown = ("", 2, "devherd: no resource or device is called 'zigbee'\n")
    for name, answer in {"a": unknown, "b": "1 of 1 healthy\n", "c": unknown}.items():
        server.add_node(name, STICK).answers["explain zigbee"] = answer
    done = laptop.run("explain", "zigbee")
    assert done.returncode == 0
    assert (
        done.stdout == "# b\n1 of 1 healthy\n\n# a, c\nno resource or device is called 'zigbee'\n"
    )


def test_devices_shows_a_device_once_for_the_releases_of_a_node(server, laptop):
    stick = {"name": "ttyUSB0", "node": "/dev/ttyUSB0", "subsystem": "tty", "usb": "10c4:ea60"}
    console = {"name": "tty1", "node": "/dev/tty1", "subsystem": "tty", "resources": []}
    first, second = server.add_node("one", STICK), server.add_devherd("one", STICK, release="two")
    for devherd, resources in ((first, ["example.com/zigbee"]), (second, [])):
        devherd.answers["devices --json"] = {"devices": [console, stick | {"resources": resources}]}
    assert rows(laptop.run("devices").stdout) == [
        ["NODE", "DEVICE", "SUBSYSTEM", "USB", "RESOURCE"],
        ["one", "/dev/ttyUSB0", "tty", "10c4:ea60", "example.com/zigbee"],
    ]
    second.answers["devices ttyUSB0 --rule"] = "resources:\n  - name: stick\n"
    rule = laptop.run("devices", "ttyUSB0", "--rule", "--release", "two").stdout
    assert yaml.safe_load(rule) == {"resources": [{"name": "stick"}]}


def test_logs_are_merged_by_time_and_chosen_by_resource(server, laptop):
    ours = [line(1, "discovery", "a", resource="example.com/zigbee"), line(2, "keeper", "no")]
    server.add_node("one", STICK, log=[*ours, line(4, "example.com_zigbee", "c"), "a crash"])
    server.add_node("two", STICK, log=[line(3, "supervisord", "b", program="example.com_zigbee")])
    records = map(json.loads, laptop.run("logs", "zigbee").stdout.splitlines())
    assert [f"{each['node']} {each['message']}" for each in records] == ["one a", "two b", "one c"]


def test_logs_are_followed_until_the_user_leaves_and_no_longer(server, laptop):
    server.add_node("one", STICK, log=[line(1, "keeper", "hello")])
    server.add_node("two", STICK, log=["plain \x1b[2J"])
    command = [*laptop.command, "logs", "-f", "-o", "text"]
    with subprocess.Popen(command, env=laptop.environment, stdout=subprocess.PIPE) as plugin:
        try:
            shown = {plugin.stdout.readline().decode().split(maxsplit=2)[2] for _ in range(2)}
            wait_until(lambda: server.followers == 2, "both logs to be followed")
        finally:
            plugin.terminate()
    assert shown == {
        "one INFO    keeper: hello\n",
        "two WARNING devherd: plain \\x1b[2J stray=True\n",
    }
    wait_until(lambda: server.followers == 0, "every kubectl to end")


def test_a_terminal_gets_progress_and_no_code_from_a_device(server, laptop):
    hostile = "\x1b]0;title\x07"
    devherd = server.add_node("one", status(offered("zigbee", unit(hostile))))
    devherd.answers["explain zigbee"] = hostile
    for words in (["get"], ["explain", "zigbee"]):
        code, screen = run_on_terminal([*laptop.command, *words], laptop.environment)
        assert code == 0
        assert "asked 0 of 1; waiting for one" in screen
        assert r"\x1b]0;title\x07" in screen
        assert hostile not in screen


def test_why_counts_shares_and_names_the_nearest_device(server, laptop):
    server.add_node("full", status(offered("fuse", unit("fuse", "shop/greedy", shares=3))))
    condition = {"key": "usb", "wanted": "10c4:ea60", "found": "0403:6001", "holds": False}
    miss = {"device": {"node": "/dev/ttyUSB0"}, "conditions": [condition], "reason": None}
    answers = server.add_node("empty", status(idle=["fuse"])).answers
    answers["explain example.com/fuse --json"] = ({"misses": [miss], "notes": []}, 1, "")
    server.objects["pods"] += [
        pod("greedy", namespace="shop", limits={"fuse": 3}, nodeName="full"),
        pod("app", namespace="home", limits={"fuse": 1}),
    ]
    done = laptop.run("why", "app", "--namespace", "home")
    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.splitlines() == [
        "home/app is Pending, and asks for 1 of example.com/fuse.",
        "No node can take it:",
        "",
        "  empty",
        "    example.com/fuse: no device matches resources 'fuse'",
        "",
        "  full",
        "    example.com/fuse: 0 of 3 free, 1 wanted; held by shop/greedy",
        "",
        "note: on empty, the nearest device is /dev/ttyUSB0: usb is 0403:6001 and not 10c4:ea60",
    ]


def test_why_names_a_holder_that_the_node_has_yet_to_hear_of(server, laptop):
    server.add_node("one", status(offered("fuse", unit("fuse"))))
    message = "0/1 nodes are available: 1 Insufficient example.com/fuse."
    refused = {"type": "PodScheduled", "status": "False", "message": message}
    server.objects["pods"] += [
        pod("first", limits={"fuse": 1}, nodeName="one"),
        pod("late", limits={"fuse": 1}, status={"phase": "Pending", "conditions": [refused]}),
    ]
    done = laptop.run("why", "late")
    assert (done.returncode, done.stderr) == (1, "")
    assert "0 of 1 free, 1 wanted; held by default/first" in done.stdout


def test_why_says_what_it_could_not_read(server, laptop):
    server.add_node("one", STICK)
    server.objects["pods"].append(
        pod("hub", namespace="home", limits={"zigbee": 1}, nodeName="one")
    )
    server.forbidden.add("/api/v1/namespaces/home/events")
    done = laptop.run("why", "home/hub")
    assert done.returncode == 4
    assert "but could not see everything" in done.stdout
    assert done.stderr.startswith("cannot get events: Error from server (Forbidden)")


def test_why_names_the_pod_that_was_meant(server, laptop):
    server.objects["pods"].append(pod("zigbee2mqtt", namespace="home"))
    done = laptop.run("why", "home/zigbee2mqt")
    assert done.returncode == 2
    assert "in the namespace home; did you mean zigbee2mqtt?" in done.stderr


def test_kubectl_completes_commands_and_names(server, laptop):
    server.add_node("one", STICK)

    def completed(*words):
        lines = laptop.run(*words, command=[laptop.command[0], "__complete", "devherd"]).stdout
        return [each.partition("\t")[0] for each in lines.splitlines()]

    assert completed("wh") == ["why", ":4"]
    assert completed("get", "--node=o") == ["one", ":4"]
    assert completed("explain", "ex") == ["example.com/zigbee", ":4"]
