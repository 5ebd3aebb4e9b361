"""Keeping glibc's heap from holding on to freed frames; see mallopt(3)."""

import ctypes
import platform
from functools import cache

from .machine import usable_cores

_M_ARENA_MAX = -8


def share_heaps() -> None:
    """Left alone, each thread has a heap of its own, and each goes on holding the frames once freed there."""
    if libc := _glibc():
        libc.mallopt(_M_ARENA_MAX, max(usable_cores() // 2, 1))


def return_holes() -> None:
    """Small lasting objects split the holes that frames leave, so over hours a heap only grows."""
    if libc := _glibc():
        libc.malloc_trim(0)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
