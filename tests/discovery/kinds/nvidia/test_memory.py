"""The helper counts against the memory limit."""

import pytest

from chassis.process.memory import Budget
from chassis.settings import Settings
from devherd.keeper import programs
from discovery.kinds.nvidia import KIND
from protos.bus_pb2 import Catalog

HELPER = KIND.process.helper


class EmptySupervisord:
    def __init__(self, runtime):
        pass

    def programs(self):
        return {}

    def call(self, method, *arguments, ignoring=()):
        return None

    def call_for_each(self, method, names, ignoring):
        return [None] * len(names)


@pytest.mark.parametrize(("helpers", "started"), [(0, ["a.b_c"]), (1, ["a.b_c", "nvml"])])
def test_a_helper_that_does_not_fit_is_not_started(folder, monkeypatch, helpers, started):
    limit = Budget(helpers=[HELPER] * helpers).least_mib(2)
    monkeypatch.setattr(programs, "memory_limit_mib", lambda: limit)
    monkeypatch.setattr(programs, "Supervisord", EmptySupervisord)
    keeper = programs.Programs(Settings.resolve({"runtime_dir": str(folder)}))
    keeper.reconcile(Catalog(resources=["a.b/c"], helpers=["nvml"]))
    assert sorted(file.stem for file in folder.glob("programs/*.conf")) == started
    assert helpers or "for 2 resources and the GPU helper" in keeper.refused_helpers[HELPER]
