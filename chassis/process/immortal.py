"""Making what is loaded immortal, so that children share its pages for good.

Python counts a reference by writing to the object, and the kernel then copies the page. It leaves
the count of an immortal object alone (PEP 683), but has no call to make one. So this writes the
count itself, and only on an interpreter whose layout is tested.
"""

import gc
import sys
from types import CodeType

_IMMORTAL = 0xFFFFFFFF  # in the low half of an object's first word
_WORDS_IN_MEMORY = 2**55
_BATCH = 256  # So few objects are still in the CPU's cache when they are visited again.


IS_POSSIBLE = (
    sys.implementation.name == "cpython"
    and sys.version_info[:2] == (3, 13)
    and not sys.abiflags  # A debug or free-threaded build counts in other ways.
    and sys.byteorder == "little"
    and sys.maxsize > 2**32
)


def immortalize_loaded_objects() -> None:
    """None of them is ever freed or finalized, so none may own a resource that must be."""
    if not IS_POSSIBLE:
        return
    import ctypes  # Commands read IS_POSSIBLE, and are to stay small.

    counts = memoryview((ctypes.c_uint32 * _WORDS_IN_MEMORY).from_address(0)).cast("B").cast("I")
    reached, count_of = gc.get_objects(), sys.getrefcount
    for each in reached:
        counts[id(each) >> 2] = _IMMORTAL
    while batch := reached[-_BATCH:]:
        del reached[-_BATCH:]
        # The collector is not shown a code object's constants, which cannot be part of a cycle.
        constants = [each.co_consts for each in batch if type(each) is CodeType]
        for each in gc.get_referents(*batch) + constants:
            if count_of(each) < _IMMORTAL:
                counts[id(each) >> 2] = _IMMORTAL
                reached.append(each)
