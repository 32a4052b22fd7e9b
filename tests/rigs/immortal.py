# Prints whether the count of a constant, deep in loaded code, stands still; then of a new object.
PROBE = """
import sys
from chassis.process.immortal import immortalize_loaded_objects
def outer():
    return lambda: (1.5, b"deep")
def stands_still(target):
    before, references = sys.getrefcount(target), [target] * 9
    return sys.getrefcount(target) == before
immortalize_loaded_objects()
print(stands_still(outer()()[1]), stands_still(object()))
"""
