"""Transparent huge pages, which many nodes give to every process."""

import ctypes

_PR_SET_THP_DISABLE = 41


def refuse_huge_pages() -> None:
    """For this process and its children.

    To make one, the kernel copies pages that forked processes share, and fills the holes between
    them. Each process would grow by several MiB while it does nothing.
    """
    ctypes.CDLL(None).prctl(_PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))
