"""Keeping glibc's heap from holding on to freed frames; see mallopt(3)."""

import ctypes
import platform
from functools import cache

from .machine import usable_cores

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8


def share_heaps() -> None:
    """Left alone, each thread has a heap of its own, and each goes on holding the frames once freed there."""
    if libc := _glibc():
        libc.mallopt(_M_ARENA_MAX, max(usable_cores() // 2, 1))


def keep_frames_out_of_the_heap() -> None:
    """Small lasting objects split the holes that frames leave, so over hours a heap only grows.

    It costs page faults for each frame, so it is for a process that runs all season.
    """
    if libc := _glibc():
        libc.mallopt(_M_MMAP_THRESHOLD, 512 * 1024)


def give_back_freed_memory() -> None:
    """Photos of many sizes leave holes in the heap that no later one fits."""
    if libc := _glibc():
        libc.malloc_trim(0)


def keep_freed_memory() -> None:
    """For training: each step frees and takes the same large blocks, and faulting them in anew is slow."""
    if libc := _glibc():
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
