"""At debug level, each call and each bus message can be followed by its number."""

from chassis.names import DISCOVERY, process_name
from tests.rigs.service import resource

COWS = resource("cow")


def test_a_change_can_be_followed_from_the_bus_to_the_kubelets_call(service, kubelet, sticks):
    sticks.plug("cow")
    service.configure(resources=[sticks.rule("cow")]).start("--log-level", "debug")
    kubelet.wait_for_list(COWS, [sticks.id_of("cow")])
    kubelet.admit("farm", COWS)
    plugin = process_name(COWS)

    got = service.wait_for_log(message="bus message received", process=plugin, heartbeat=False)
    numbers = {key: got[key] for key in ("topic", "epoch", "sequence")}
    assert numbers["topic"] == COWS
    service.wait_for_log(message="bus message sent", process=DISCOVERY, **numbers)

    for process, begun, method in (
        (plugin, "call sent", "Registration/Register"),
        (plugin, "call received", "DevicePlugin/Allocate"),
        (DISCOVERY, "call sent", "PodResourcesLister/List"),
    ):
        call = service.wait_for_log(message=begun, process=process, method=method)["call"]
        service.wait_for_log(message="call answered", process=process, method=method, call=call)
    [stream] = service.logs(message="call received", method="DevicePlugin/ListAndWatch")
    kubelet.restart()
    service.wait_for_log(message="call failed", process=plugin, call=stream["call"])


def test_there_is_no_debug_line_by_default(service, kubelet, sticks):
    sticks.plug("cow")
    service.configure(resources=[sticks.rule("cow")]).start().wait_until_ready()
    assert service.logs(level="info")
    assert service.logs(level="debug") == []
