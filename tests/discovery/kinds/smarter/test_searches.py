"""A search finds what a walk of the whole tree would, and enters no more of it than it must."""

import os

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from discovery.config.patterns import Pattern
from discovery.hardware.globs import Search, search_glob
from discovery.hardware.paths import PathFinder
from discovery.kinds.smarter.names import name_of, names_matching

FILES = ("fuse", "net/tun", "snd/pcm0", "bus/usb/001/002", "shm/fuse", "pts/3")
PIECES = (
    *"ab/._1^^$|*+?",
    *("(a|b/)", "(?:^a)", "(?P<n>b)", "(?i)", "A", "{2}", "{0,1}", "{", "{01}", "[a/]", "[^a]"),
    *("[]a]", "[[:punct:]]", "[0-9]", r"\.", r"\d", r"\W", r"\b", r"\B", r"\A", r"\z"),
    *(r"\x2f", r"\x{2e}", r"\057", r"\pL", r"\p{Po}", r"\Qa/\E", r"\Q.", r"\Q\E"),
)


@pytest.fixture
def dev(tmp_path):
    for name in FILES:
        (file := tmp_path / "dev" / name).parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    (tmp_path / "dev/fd").symlink_to("/proc/self/fd")
    (tmp_path / "dev/stdin").symlink_to("/proc/self/fd/0")
    return tmp_path / "dev"


def searched(dev, pattern):
    """The matches, the directories that are watched, and the finder."""
    finder = PathFinder([glob := search_glob(str(dev), pattern)])
    finder.refresh([glob])
    found = [os.path.relpath(each.path, dev) for each in finder.matches[glob]]
    return found, sorted(os.path.relpath(each, dev) for each in finder.interests), finder


@pytest.mark.parametrize(
    ("pattern", "found", "watched"),
    [
        ("^fuse$", "fuse", "."),
        ("^(fuse|kvm)$", "fuse", "."),
        ("^snd$|^fuse$", "fuse snd", "."),
        ("^[a-z]+/tun$", "net/tun", ". bus net snd"),
        ("^net/tun$", "net/tun", ". net"),
        ("^snd", "snd snd/pcm0", ". snd"),
        ("^pts/3$", "pts/3", ". pts"),
        ("^*tun$", "net/tun", ". bus bus/usb bus/usb/001 net snd"),
        ("fuse|3|std|fd|shm", "fuse", ". bus bus/usb bus/usb/001 net snd"),
    ],
)
def test_what_is_found_and_what_is_watched(dev, pattern, found, watched):
    assert searched(dev, pattern)[:2] == (found.split(), watched.split())


def test_links_to_directories_are_followed_within_the_root_and_never_in_circles(dev):
    (dev / "sound").symlink_to("snd")
    (dev / "snd/again").symlink_to(".")
    (dev / "snd/top").symlink_to("..")
    (dev.parent / "elsewhere").mkdir()
    (dev.parent / "elsewhere/pcm1").touch()
    (dev / "out").symlink_to("../elsewhere")
    assert searched(dev, "pcm")[0] == ["snd/pcm0", "sound/pcm0"]


def test_a_path_has_at_most_eleven_names_and_is_text(dev):
    (dev / "/".join("d" * 12)).mkdir(parents=True)
    (dev / os.fsdecode(b"d\xff")).mkdir()
    assert searched(dev, "^d")[0][-1] == "/".join("d" * 11)


def test_only_a_name_that_can_change_the_result_has_it_searched_again(dev):
    finder = searched(dev, "ttyUSB")[2]
    (dev / "serial").mkdir()
    (dev / "loop7").touch()
    assert not finder.globs_through({"loop7"})
    assert finder.globs_through({"ttyUSB0"})
    assert finder.globs_through({"serial"})


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=5).map("".join))
@example(r"^a\Q\E*b")
@example(r"^a/\bb")
@example("^a|b")
@example("^ab?/")
def test_no_short_cut_loses_a_match(text):
    try:
        pattern = Pattern(text)
    except ValueError:
        return
    search, names = Search("/dev", text), names_matching(text)
    for path in ("a", "b", "a/b", "a/a/1", "b/a.b", "aa/_", "1/./b", "a{01}/b", "ab/]"):
        assert search.matches(path) == bool(pattern.search(path))
        if search.matches(path):
            assert all(search.may_match_below(path[:n]) for n, c in enumerate(path) if c == "/")
            assert names.search(name_of(path))
