"""The five RPCs, over a real socket."""

import grpc
import pytest

from protos import deviceplugin_pb2 as api
from tests.rigs.service import resource

NAME = resource("tty")


@pytest.fixture
def ids(service, kubelet, sticks):
    plugged = sorted(sticks.plug(name) for name in ("tty0", "tty1"))
    rule = sticks.rule("tty", shares=2, containerPath="/dev/modem", permissions="r")
    service.configure(resources=[rule]).start()
    kubelet.wait_for_list(NAME, [*plugged, *(f"{each}#1" for each in plugged)])
    return plugged


def allocate(kubelet, *containers):
    requests = [api.ContainerAllocateRequest(devices_ids=ids) for ids in containers]
    plugin = kubelet.manager.connection(NAME).plugin
    return plugin.Allocate(api.AllocateRequest(container_requests=requests)).container_responses


def test_two_shares_are_two_devices_at_two_paths(kubelet, sticks, ids):
    answer = kubelet.admit("pod", NAME, count=2).answer
    assert sorted((d.host_path, d.permissions) for d in answer.devices) == [
        (f"{sticks.folder}/tty0", "r"),
        (f"{sticks.folder}/tty1", "r"),
    ]
    assert [device.container_path for device in answer.devices] == ["/dev/modem", "/dev/modem-2"]
    assert answer.envs == {"EXAMPLE_COM_TTY_PATHS": "/dev/modem,/dev/modem-2"}


def test_each_container_gets_its_own_answer(kubelet, sticks, ids):
    answers = allocate(kubelet, [sticks.id_of("tty1")], [sticks.id_of("tty0")])
    assert [answer.devices[0].host_path[-4:] for answer in answers] == ["tty1", "tty0"]


def test_an_unknown_id_is_refused_by_name(kubelet, ids):
    with pytest.raises(grpc.RpcError, match=r"example\.com/tty has no device 'tty9'"):
        allocate(kubelet, [ids[0], "tty9"])


def test_an_unhealthy_id_is_refused_by_name(kubelet, sticks, ids):
    gone, stays = sticks.id_of("tty0"), sticks.id_of("tty1")
    sticks.unplug("tty0")
    kubelet.wait_for_list(NAME, [stays, f"{stays}#1"], [gone, f"{gone}#1"])
    with pytest.raises(grpc.RpcError, match=f"device '{gone}#1' of .* is unhealthy: .* is gone"):
        allocate(kubelet, [stays, f"{gone}#1"])


def test_a_list_is_sent_only_when_it_changes(service, kubelet, sticks, ids):
    connection = kubelet.manager.connection(NAME)
    assert service.cli("restart", "discovery").returncode == 0
    service.wait_until_ready()
    added = sticks.plug("tty2")
    kubelet.wait_for_list(NAME, [each + share for each in (*ids, added) for share in ("", "#1")])
    assert [len(listing.devices) for listing in connection.lists] == [4, 6]
