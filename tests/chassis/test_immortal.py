"""The image's tests run the same probe under its Python."""

import sys

from tests.rigs.immortal import PROBE
from tests.rigs.machine import run


def test_loaded_objects_become_immortal_under_python_3_13_alone():
    is_tested = sys.version_info[:2] == (3, 13)
    assert run(sys.executable, "-c", PROBE).split() == [str(is_tested), "False"]
