"""Expanding globs and searches, and saying which directories could change the result."""

import os
import stat
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from chassis.files import list_directory
from chassis.process.watching import Interests, NameFilter
from chassis.text import from_device
from discovery.hardware.devices import FileKind, PathMatch
from discovery.hardware.globs import Component, Search, parse_glob, parse_search
from discovery.hardware.index import Index
from discovery.hardware.sysfs import read_attribute

_MOST_LINKS = 40  # as the kernel
# A container runtime leaves these out when it hands over a directory.
_NOT_WALKED = ("pts", "shm", "fd", "mqueue", ".lxc", ".lxd-mounts", ".udev")
# Programs make files in these all the time, so a search leaves out those that it does not name.
_BUSY = ("pts", "shm", "mqueue", "hugepages")
_DEEPEST_SEARCH = 11  # names in a path, as smarter-device-manager

_Filters = list[tuple[str, NameFilter]]  # each with its folder
_Known = dict[tuple[str, int], PathMatch]  # as last seen, by target and inode


class _Examined(NamedTuple):
    match: PathMatch | None
    lacks_device: bool = False  # It is a node that sysfs has no entry for.


class PathFinder:
    def __init__(self, globs: Iterable[str], handed_over: Set[str] = frozenset()) -> None:
        """A directory that one of `handed_over` matches is followed with the nodes below it."""
        self._handed_over = handed_over
        self.matches: dict[str, tuple[PathMatch, ...]] = dict.fromkeys(globs, ())
        self._filters: dict[str, _Filters] = {}  # by glob
        self._leading_to: Index[str, str] = Index()  # globs, by syspath
        # The globs that a new device can change, whatever its names.
        self._awaiting_devices: set[str] = set()

    @property
    def interests(self) -> Interests:
        by_folder: dict[str, list[NameFilter]] = {}
        for filters in self._filters.values():
            for folder, accepts in filters:
                by_folder.setdefault(folder, []).append(accepts)
        return {Path(folder): _any_of(filters) for folder, filters in by_folder.items()}

    def globs_through(self, names: Set[str]) -> set[str]:
        """Those that may match otherwise when files of these names have come or gone."""
        return {
            glob
            for glob, filters in self._filters.items()
            for folder, accepts in filters
            for name in names
            if name in folder or accepts(name)
        }

    def globs_for_new_device(self, paths: Iterable[str]) -> set[str]:
        """`paths` are its node and links, of which inotify may have said nothing."""
        names = {name for path in paths for name in path.removeprefix("/dev/").split("/")}
        return self._awaiting_devices | self.globs_through(names)

    def globs_to(self, syspath: str) -> set[str]:
        return set(self._leading_to.under(syspath))

    def refresh(self, globs: Iterable[str]) -> set[str]:
        """Returns those whose matches have changed."""
        changed = set()
        for glob in globs:
            before, self._filters[glob] = self.matches[glob], []
            known = {
                (match.target, match.inode): match
                for each in before
                for match in (each, *each.contents)
            }
            paths = _paths_of(glob, self._filters[glob])
            examined = [_examined(path, known) for path in paths]
            if glob in self._handed_over:
                examined = [_with_contents(each, known, self._filters[glob]) for each in examined]
            self._awaiting_devices.discard(glob)
            if any(each.lacks_device for each in examined) or _reads_sysfs(self._filters[glob]):
                self._awaiting_devices.add(glob)
            if (now := tuple(each.match for each in examined if each.match)) != before:
                self.matches[glob] = now
                self._leading_to.file(glob, (each for match in now for each in match.syspaths))
                changed.add(glob)
        return changed


def _paths_of(glob: str, filters: _Filters) -> list[str]:
    search = parse_search(glob)
    paths = _search(search, "", (), filters) if search else _expand(parse_glob(glob), filters)
    # A path that is not UTF-8 cannot be sent to the kubelet.
    return sorted((path for path in paths if from_device(path) == path), key=os.fsencode)


def _expand(components: tuple[Component, ...], filters: _Filters) -> list[str]:
    paths = ["/"]
    for component in components:
        folders, paths = paths, []
        for folder in folders:
            filters.append((folder, component.matches))
            names = list_directory(folder) if component.literal is None else [component.literal]
            paths += [os.path.join(folder, name) for name in names if component.matches(name)]
        for path in paths:
            _follow_links(path, filters)
    return paths


def _search(search: Search, start: str, above: tuple[str, ...], filters: _Filters) -> Iterator[str]:
    """In the directory whose paths begin with `start`. `above` has the real paths on the way."""
    folder = os.path.normpath(os.path.join(search.root, start))
    above = (*above, os.path.realpath(folder))
    entered = set()

    def is_wanted(name: str) -> bool:
        is_busy = not start and name in _BUSY and not search.prefix.startswith(name)
        return not is_busy and from_device(name) == name

    def leads_on(name: str) -> bool:
        if len(above) == _DEEPEST_SEARCH or not search.may_match_below(start + name):
            return False
        if _is_of_a_process(path := f"{folder}/{name}") or not os.path.isdir(path):
            return False
        target = os.path.realpath(path)
        return target.startswith(f"{above[0]}/") and target not in above

    def matters(name: str) -> bool:
        return is_wanted(name) and (
            name in entered or search.matches(start + name) or leads_on(name)
        )

    filters.append((folder, matters))
    for name, may_be_directory in _entries(folder, search.prefix[len(start) :].partition("/")[0]):
        if not is_wanted(name):
            continue
        if search.matches(start + name) and not _is_of_a_process(path := f"{folder}/{name}"):
            _follow_links(path, filters)
            yield path
        if may_be_directory and leads_on(name):
            entered.add(name)
            yield from _search(search, f"{start}{name}/", above, filters)


def _entries(folder: str, prefix: str) -> list[tuple[str, bool]]:
    try:
        with os.scandir(folder) as entries:
            wanted = (each for each in entries if each.name.startswith(prefix))
            return [(each.name, each.is_symlink() or each.is_dir()) for each in wanted]
    except OSError:
        return []


def _is_of_a_process(path: str) -> bool:
    """As /dev/fd and /dev/stdin are: they lead somewhere else for each reader."""
    try:
        return os.readlink(path).startswith(("/proc/", "fd/"))
    except OSError:
        return False


def _follow_links(path: str, filters: _Filters) -> None:
    for _ in range(_MOST_LINKS):
        try:
            target = os.readlink(path)
        except OSError:
            return
        path = os.path.normpath(os.path.join(os.path.realpath(os.path.dirname(path)), target))
        folder, name = os.path.split(path)
        filters.append((folder, name.__eq__))


def _reads_sysfs(filters: _Filters) -> bool:
    return any(f"{folder}/".startswith("/sys/") for folder, _ in filters)


def _any_of(filters: list[NameFilter]) -> NameFilter:
    return lambda name: any(accepts(name) for accepts in filters)


def examine(path: str) -> PathMatch | None:
    """What a container that starts now would get for this host path."""
    return _with_contents(_examined(path, {}), {}, []).match


def _with_contents(found: _Examined, known: _Known, filters: _Filters) -> _Examined:
    if found.match is None or found.match.kind is not FileKind.DIRECTORY:
        return found
    below = []
    for folder, folders, names in os.walk(found.match.target):
        folders[:] = sorted(set(folders).difference(_NOT_WALKED))
        filters.append((folder, bool))
        paths = (os.path.join(folder, name) for name in sorted(names))
        below += [
            _examined(path, known)
            for path in paths
            if from_device(path) == path and not os.path.islink(path)
        ]
    nodes = tuple(each.match for each in below if each.match and each.match.kind is FileKind.NODE)
    return _Examined(replace(found.match, contents=nodes), any(each.lacks_device for each in below))


def _examined(path: str, known: _Known) -> _Examined:
    try:
        status = os.stat(target := os.path.realpath(path))
    except OSError:
        return _Examined(None)
    target = from_device(target)
    if stat.S_ISDIR(status.st_mode):
        return _Examined(PathMatch(path, target, FileKind.DIRECTORY))
    is_block = stat.S_ISBLK(status.st_mode)
    if not is_block and not stat.S_ISCHR(status.st_mode):
        return _Examined(PathMatch(path, target, FileKind.OTHER))
    match = PathMatch(path, target, FileKind.NODE, status.st_ino, status.st_rdev)
    family = "block" if is_block else "char"
    number = f"{os.major(status.st_rdev)}:{os.minor(status.st_rdev)}"
    by_name = f"/sys/class/block/{os.path.basename(target)}"
    is_its_own = is_block and read_attribute(by_name, "dev") == number
    entry = by_name if is_its_own else f"/sys/dev/{family}/{number}"
    if os.path.exists(entry):
        return _Examined(replace(match, syspath=from_device(os.path.realpath(entry))))
    # Ptys and nodes that load their module on first use have no entry. For other nodes, it
    # means that the node has outlived its device.
    before = known.get((target, status.st_ino))
    if before and before.syspath and "/virtual/" not in before.syspath:
        return _Examined(replace(match, syspath=before.syspath), lacks_device=True)
    is_dead = is_block and os.path.exists("/sys/dev/block")
    return _Examined(None if is_dead else match, lacks_device=True)
