"""What devherd relies on in a kubelet. The stand-in and the real one both pass these."""

import grpc
import pytest

from chassis.files import connect_error
from chassis.kubelet.api import MAX_LIST_BYTES
from chassis.kubelet.checkpoint import read_allocations, read_answers, read_healthy
from devherd.demo.kubelet import Rejected
from protos.deviceplugin_pb2 import DevicePluginOptions
from tests.rigs.waiting import wait_until


def connected(node, *ids, **options):
    plugin = node.plugin(ids, **options).register()
    node.wait_for_allocatable(*ids)
    return plugin


def refusal(plugin, **overrides):
    with pytest.raises(grpc.RpcError) as raised:
        plugin.register(**overrides)
    return raised.value.code()


def test_it_calls_the_plugin_before_it_answers_register(node):
    plugin = node.plugin()
    plugin.failing.add("GetDevicePluginOptions")
    assert refusal(plugin) is grpc.StatusCode.UNKNOWN
    assert plugin.calls == [("GetDevicePluginOptions", [])]


def test_register_hangs_while_nobody_serves_the_endpoint(node):
    code = refusal(node.plugin(), endpoint="nobody.sock", timeout=0.3)
    # Both ends watch the deadline, and the kubelet may be the first to give up.
    assert code in (grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)


def test_a_bad_version_or_name_is_refused_without_a_call(node):
    plugin = node.plugin()
    assert refusal(plugin, version="v1alpha") is grpc.StatusCode.UNKNOWN
    names = ["bare", "a/b/c", "example.com/", "example.com/-a", "example.com/a b", "Example.com/a"]
    names += ["kubernetes.io/a", "x.kubernetes.io/a", "requests.example.com/a"]
    names += [f"example.com/{'a' * 64}", f"{'a' * 245}/a"]
    for name in names:
        assert refusal(plugin, resource_name=name) is grpc.StatusCode.UNKNOWN, name
    assert not plugin.calls


def test_the_longest_name_is_accepted(node):
    node.resource = f"{'a' * 244}/{'A_.-' * 15}xyz"
    connected(node, "a")


def test_each_list_replaces_the_last_and_only_healthy_ids_are_allocatable(node):
    plugin = connected(node, "a", "b")
    plugin.send(["c", "c"], unhealthy=["a"])
    node.wait_for_allocatable("c")
    wait_until(lambda: read_healthy(node.directory)[node.resource] == {"c"}, "the checkpoint")
    plugin.send([])
    node.wait_for_allocatable()
    assert plugin.open_streams == 1


def test_nothing_is_allocatable_after_a_disconnect_but_the_checkpoint_lags(node):
    plugin = connected(node, "a")
    wait_until(lambda: read_healthy(node.directory) is not None, "the checkpoint")
    plugin.close()
    node.wait_for_allocatable()
    assert read_healthy(node.directory)[node.resource] == {"a"}


def test_it_never_redials(node):
    plugin = connected(node, "a")
    plugin.end_streams()
    node.wait_for_allocatable()
    plugin.send(["a"])
    connected(node, "b")
    assert len(plugin.called("ListAndWatch")) == 1


def test_a_list_over_the_limit_ends_the_stream(node):
    plugin = connected(node, "a")
    plugin.send(["x" * MAX_LIST_BYTES])
    plugin.wait_for_streams(0)
    node.wait_for_allocatable()


def test_the_removal_of_a_plugins_socket_goes_unnoticed(node):
    plugin = connected(node, "a")
    plugin.socket.unlink()
    plugin.send(["b"])
    node.wait_for_allocatable("b")


def test_it_leaves_a_stale_socket_and_sweeps_only_sockets_at_its_start(node):
    plugin = connected(node, "a")
    kept, link = node.directory / "plain.sock", node.directory / "link"
    kept.touch()
    link.symlink_to(plugin.socket)
    node.stop()
    plugin.wait_for_streams(0)
    assert isinstance(connect_error(node.directory / "kubelet.sock"), ConnectionRefusedError)
    assert plugin.socket.is_socket()

    node.start()
    assert not plugin.socket.exists()
    assert kept.exists() != node.sweeps_plain_files  # Before 1.33. devherd keeps none there.
    assert node.allocatable() == []
    assert len(plugin.called("ListAndWatch")) == 1
    kept.unlink(missing_ok=True)
    link.unlink(missing_ok=True)


def test_one_endpoint_may_register_twice(node):
    connected(node, "a").register().wait_for_streams(2)


def test_of_two_plugins_the_latest_list_wins(node):
    older, newer = connected(node, "old"), connected(node, "new")
    older.send(["old"])
    node.wait_for_allocatable("old")
    assert (older.open_streams, newer.open_streams) == (1, 1)


def test_when_the_older_of_two_plugins_leaves_the_newer_is_cut_off(node):
    older, newer = connected(node, "old"), connected(node, "new")
    older.close()
    newer.wait_for_streams(0)
    node.wait_for_allocatable()


def test_when_the_newer_of_two_plugins_leaves_the_older_is_heard_but_never_called(node):
    older, newer = connected(node, "old"), connected(node, "new")
    newer.close()
    node.wait_for_allocatable()
    older.send(["old"])
    node.wait_for_allocatable("old")
    with pytest.raises(Rejected):
        node.admit("unserved")
    assert older.open_streams == 1
    assert not older.called("Allocate")


def test_after_a_failed_register_the_end_of_the_live_plugin_goes_unnoticed(node):
    live, failing = connected(node, "a"), node.plugin()
    failing.failing.add("GetDevicePluginOptions")
    refusal(failing)
    live.end_streams()
    live.wait_for_streams(0)
    assert node.admit("unnoticed") == f"{live.socket.name} 1"


def test_an_allocate_error_rejects_the_pod_with_its_text(node):
    connected(node, "a").failing.add("Allocate")
    with pytest.raises(Rejected, match="Allocate was told to fail"):
        node.admit("rejected")


def test_the_options_in_register_are_not_read(node):
    plugin = node.plugin(["a", "b"])
    both = DevicePluginOptions(pre_start_required=True, get_preferred_allocation_available=True)
    plugin.register(options=both)
    node.wait_for_allocatable("a", "b")
    node.admit("plain")
    assert [call for call, _ in plugin.calls][2:] == ["Allocate"]


def test_an_allocation_shows_in_the_checkpoint_and_in_pod_resources(node):
    plugin = connected(node, "a", get_preferred_allocation_available=True)
    plugin.send(["a", "b", "c"], numa_node=0)
    plugin.preferred = ["unknown", "b"]
    node.wait_for_allocatable("a", "b", "c")
    answer = node.admit("holder")

    (stored,) = (a for a in read_allocations(node.directory) if a.resource == node.resource)
    assert (stored.ids, stored.host_paths) == ({"b"}, {"/dev/zero"})
    ((ids, whole),) = read_answers(node.directory, node.resource)
    assert (ids, dict(whole.envs)) == ({"b"}, {"ANSWER": answer})
    assert node.holders() == {"default/holder": ["b"]}
    assert node.allocatable() == ["a", "b", "c"]

    plugin.send(["a"])
    node.wait_for_allocatable("a")
    assert node.holders() == {"default/holder": ["b"]}
    node.delete_pod("holder")
    wait_until(lambda: not node.holders(), "the device to be free")


def test_each_start_replays_the_answer_and_asks_the_plugin_first(node):
    plugin = connected(node, "a", pre_start_required=True)
    answer = node.admit("replayed")
    assert plugin.called("PreStartContainer") == [["a"]]

    plugin.failing.add("PreStartContainer")
    with pytest.raises(Rejected, match="PreStartContainer was told to fail"):
        node.restart_container("replayed")
    plugin.failing.clear()
    assert node.retry_start("replayed") == answer
    assert plugin.called("Allocate") == [["a"]]


def test_between_its_restart_and_the_next_registration_no_start_is_guarded(node):
    plugin = connected(node, "a", pre_start_required=True)
    answer = node.admit("unguarded")
    node.stop()
    node.start()
    calls = list(plugin.calls)
    wait_until(node.holders, "the kubelet to know its pods again")
    assert node.restart_container("unguarded") == answer
    assert plugin.calls == calls
