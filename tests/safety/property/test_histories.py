"""No history makes devherd give away the host's hardware, a pod's, or the wrong device.

For a longer search, name other seeds: DEVHERD_TEST_SEEDS=1000:2000.
"""

import os

import pytest

from discovery.catalog.memory import Memory
from tests.safety.property.harness import Harness
from tests.safety.property.history import History
from tests.safety.property.oracle import Violation

SEEDS = range(*map(int, os.environ.get("DEVHERD_TEST_SEEDS", "0:80").split(":")))
_AT_ONCE = 20


@pytest.mark.parametrize("first", SEEDS[::_AT_ONCE])
def test_every_history_is_safe_and_leaves_free_hardware_on_offer(first):
    for seed in range(first, min(first + _AT_ONCE, SEEDS.stop)):
        History(seed, Harness).play()


class Withholding(Harness):
    def _publish(self):
        super()._publish()
        self.resources.clear()


class Refusing(Harness):
    def start_container(self, pod):
        return [], "no"


class Unchecked(Harness):
    def _check_start(self, offer, ids):
        pass


class Forgetful(Harness):
    def reload(self, text):
        self._memory, self._allocations, self._claims = Memory(), {}, {}
        self.start(text)

    def start_container(self, pod):
        return super().start_container(pod) if pod in self._allocations | self._claims else ([], "")


@pytest.mark.parametrize(
    ("faulty", "violation"),
    [
        (Withholding, "free hardware is not offered"),
        (Refusing, "an untouched pod cannot start"),
        (Unchecked, "a pod starts on other hardware"),
        (Forgetful, "a pod's hardware is Healthy"),
    ],
)
def test_the_oracle_notices_a_faulty_plugin(faulty, violation):
    def kind_of_violation(seed):
        try:
            History(seed, faulty).play()
        except Violation as found:
            return found.kind
        return None

    assert violation in map(kind_of_violation, range(100))
