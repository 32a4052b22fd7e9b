"""Go's glob syntax."""

import pytest

from discovery.hardware.globs import parse_glob


@pytest.mark.parametrize(
    ("pattern", "matching", "other"),
    [
        ("tty*", ["tty", "ttyUSB0", "tty\n"], ["atty"]),
        ("*", [".hidden"], []),
        ("**", ["a"], []),
        ("tty?", ["tty1", "ttyé"], ["tty", "tty10"]),
        ("tty[1-35]", ["tty2", "tty5"], ["tty4", "tty-"]),
        ("sd[^a]", ["sdb", "sd^"], ["sda"]),
        ("sd[!a]", ["sda", "sd!"], ["sdb"]),
        (r"[\]\-]", ["]", "-"], ["\\"]),
        (r"a\*", ["a*"], ["ab"]),
        (r"a\\b*", ["a\\bc"], ["abc"]),
        (r"a\\[bc]", ["a\\b"], ["a\\[bc]"]),
        ("a.b+{c,d}*", ["a.b+{c,d}"], ["axbbc"]),
        ("a]", ["a]"], ["a"]),
    ],
)
def test_matching(pattern, matching, other):
    (component,) = parse_glob(f"/{pattern}")
    assert [name for name in matching + other if component.matches(name)] == matching


@pytest.mark.parametrize("pattern", ["[", "[]", "[^]", "[a", "[a-]", "[-a]", "[z-a]", "a\\"])
def test_a_malformed_pattern_is_refused(pattern):
    with pytest.raises(ValueError, match=r"'\["):
        parse_glob(f"/dev/{pattern}")


def test_the_path_is_cleaned():
    assert [each.literal for each in parse_glob("/dev//net/./tun/")] == ["dev", "net", "tun"]
