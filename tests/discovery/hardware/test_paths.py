"""A new device has only those globs expanded again that it can concern."""

import os

from discovery.hardware.paths import PathFinder


def awaiting(*globs):
    finder = PathFinder(globs)
    finder.refresh(globs)
    return finder.globs_for_new_device([])


def test_globs_in_ordinary_directories_await_no_device(tmp_path):
    assert not awaiting("/dev/nul*", "/dev/absent", f"{tmp_path}/*")


def test_a_glob_in_sysfs_awaits_devices(tmp_path):
    (tmp_path / "link").symlink_to("/sys/class/net/absent")
    globs = {"/sys/class/net/absent*", f"{tmp_path}/link"}
    assert awaiting(*globs) == globs


def test_a_glob_awaits_devices_while_it_has_a_node_that_sysfs_does_not_know(tmp_path):
    glob, ends = f"{tmp_path}/*", os.openpty()
    finder = PathFinder([glob])
    try:
        (tmp_path / "pty").symlink_to(os.ttyname(ends[1]))
        finder.refresh([glob])
        assert finder.globs_for_new_device([]) == {glob}
    finally:
        for end in ends:
            os.close(end)
    (tmp_path / "pty").unlink()
    finder.refresh([glob])
    assert not finder.globs_for_new_device([])


def test_a_new_node_concerns_the_globs_that_could_match_it_or_its_links():
    concerned = {"/dev/ttyXYZ*", "/dev/xyz/by-id/usb-*"}
    finder = PathFinder({*concerned, "/dev/other*", "/dev/fuse2"})
    finder.refresh(concerned | {"/dev/fuse2", "/dev/other*"})
    assert finder.globs_for_new_device(["/dev/ttyXYZ0", "/dev/xyz/by-id/usb-a"]) == concerned
