"""Private network and mount namespaces for the test process, with their own /dev, /run and /sys."""

import ctypes
import os
import stat
import subprocess

_CLONE_NEWNS = 0x20000
_CLONE_NEWNET = 0x40000000
_NODES = {
    "null": (1, 3),
    "zero": (1, 5),
    "full": (1, 7),
    "random": (1, 8),
    "urandom": (1, 9),
    "tty": (5, 0),
    "net/tun": (10, 200),
    "loop-control": (10, 237),
}

# The cluster rig has made the same, and a guest is private as a whole.
is_private = "DEVHERD_TEST_CLUSTER" in os.environ or "DEVHERD_TEST_GUEST" in os.environ
why_not_private = "not root"
_original_namespaces = {}


def enter():
    global is_private, why_not_private  # noqa: PLW0603
    if is_private or os.geteuid() != 0:
        return
    originals = {kind: os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in ("net", "mnt")}
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(_CLONE_NEWNS | _CLONE_NEWNET):
        why_not_private = f"unshare: {os.strerror(ctypes.get_errno())}"
        return
    _original_namespaces.update(originals)
    run("mount", "--make-rprivate", "/")
    run("mount", "-t", "sysfs", "sysfs", "/sys")
    run("mount", "-t", "tmpfs", "run", "/run")
    run("mount", "-t", "tmpfs", "-o", "mode=755", "dev", "/dev")
    for folder in ("net", "pts", "shm"):
        os.mkdir(f"/dev/{folder}")
    for name, number in _NODES.items():
        os.mknod(f"/dev/{name}", stat.S_IFCHR, os.makedev(*number))
        os.chmod(f"/dev/{name}", 0o666)
    run("mount", "-t", "devpts", "-o", "newinstance,ptmxmode=666", "pts", "/dev/pts")
    os.symlink("pts/ptmx", "/dev/ptmx")
    os.symlink("/proc/self/fd", "/dev/fd")
    run("ip", "link", "set", "lo", "up")
    is_private = True


def outside():
    """A prefix for a command that needs the machine's own network, as pip does."""
    if not _original_namespaces:
        return []
    net, mnt = (f"/proc/{os.getpid()}/fd/{_original_namespaces[kind]}" for kind in ("net", "mnt"))
    return ["nsenter", f"--net={net}", f"--mount={mnt}"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout
