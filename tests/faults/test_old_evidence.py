"""Without an answer from the pod-resources API, the checkpoint is all that can show a rival."""

import contextlib

from plugins.device.rivals import DISPUTED
from tests.rigs import kubelet_faults
from tests.rigs.foreign import ForeignPlugin
from tests.rigs.healing import Offered, start_offering
from tests.rigs.herd import COWS, herd_in
from tests.rigs.waiting import wait_until


def test_an_old_checkpoint_proves_no_rival(service, kubelet, sticks):
    offered = Offered(kubelet, sticks)
    connection = start_offering(service, offered)
    with kubelet_faults.slow_and_forgetful(kubelet) as calls:
        service.wait_for_warning("DEADLINE_EXCEEDED")
        offered.plug()
        offered.wait_until_listed()
        enough = len(calls) + 2
        wait_until(lambda: len(calls) > enough, "two whole readings", 60)
        assert service.status().ready
    assert (connection.is_open, service.logs(message=DISPUTED)) == (True, [])


def test_a_new_checkpoint_shows_a_rival(folder):
    with herd_in(folder, serves_pod_resources=False) as herd:
        service, directory = herd.start().service, herd.kubelet.plugin_directory
        with contextlib.closing(ForeignPlugin(directory, COWS)) as rival:
            rival.register()
            service.wait_for_log(message="registered", cause="displaced")
            herd.assert_healed()
