import pytest


@pytest.fixture
def cows(node, sticks):
    """A running node with three sticks. Their device names, in order."""
    units = [sticks.plug(f"cow{number}") for number in range(3)]
    names = node.start(sticks.rule("cow")).wait_for_units(*units)
    return [names[unit] for unit in units]
