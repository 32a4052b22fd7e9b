"""A container's part: copies bytes to the one GPU that it can see and back, and prints its UUID.

Given a folder and HOST:CONTAINER pairs, it first makes them its whole /dev and gives up root, so
that libcuda cannot make a node that Allocate left out.
"""

import ctypes
import os
import subprocess
import sys
import uuid
from pathlib import Path

_CLONE_NEWNS = 0x20000
_PR_SET_NO_NEW_PRIVS = 38
_NOBODY = 65534
_IN_EVERY_CONTAINER = [f"/dev/{name}:/dev/{name}" for name in ("null", "zero", "random", "urandom")]


def load_cuda():
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return ctypes.CDLL("/usr/local/nvidia/lib64/libcuda.so.1")


def confine(folder, nodes):
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(_CLONE_NEWNS):
        sys.exit(f"unshare: {os.strerror(ctypes.get_errno())}")

    def mount(*arguments):
        subprocess.run(["mount", *arguments], check=True)

    mount("--make-rprivate", "/")
    mount("-t", "tmpfs", "-o", "mode=755", "dev", folder)
    for pair in (*_IN_EVERY_CONTAINER, *nodes):
        host_path, container_path = pair.split(":")
        place = folder / Path(container_path).relative_to("/dev")
        place.parent.mkdir(parents=True, exist_ok=True)
        place.touch()
        mount("--bind", host_path, place)
    (folder / "shm").mkdir()
    (folder / "shm").chmod(0o1777)
    mount("--rbind", folder, "/dev")
    libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    os.setuid(_NOBODY)


def use_gpu(cuda):
    def call(name, *arguments):
        if code := getattr(cuda, name)(*arguments):
            sys.exit(f"{name} returned CUDA error {code}")

    count, device, context = ctypes.c_int(), ctypes.c_int(), ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDeviceGetCount", ctypes.byref(count))
    if count.value != 1:
        sys.exit(f"CUDA sees {count.value} devices, not one")
    call("cuDeviceGet", ctypes.byref(device), 0)
    identity = ctypes.create_string_buffer(16)
    call("cuDeviceGetUuid", identity, device)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxSetCurrent", context)
    sent = os.urandom(4096)
    memory, size = ctypes.c_uint64(), ctypes.c_size_t(len(sent))
    received = ctypes.create_string_buffer(len(sent))
    call("cuMemAlloc_v2", ctypes.byref(memory), size)
    call("cuMemcpyHtoD_v2", memory, sent, size)
    call("cuMemcpyDtoH_v2", received, memory, size)
    call("cuMemFree_v2", memory)
    if received.raw != sent:
        sys.exit("the bytes came back changed")
    return f"GPU-{uuid.UUID(bytes=identity.raw)}"


if __name__ == "__main__":
    library = load_cuda()
    if sys.argv[1:]:
        confine(Path(sys.argv[1]), sys.argv[2:])
    print(use_gpu(library))
