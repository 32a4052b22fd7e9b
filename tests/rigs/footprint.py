"""What a process holds, as /proc shows it."""

import contextlib
import os
import re
from pathlib import Path


def footprint(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = dict(line.split(":", 1) for line in lines)
    targets = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(link))
    return {
        "descriptors": len(targets),
        "sockets": sum(target.startswith("socket:") for target in targets),
        "threads": int(status["Threads"]),
        "watches": len(watched_inodes(pid)),
        "memory_kib": int(status["RssAnon"].split()[0]),
    }


def watched_inodes(pid):
    inodes = []
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            inodes += re.findall(r"^inotify wd:\w+ ino:(\w+)", info.read_text(), re.MULTILINE)
    return [int(inode, 16) for inode in inodes]
