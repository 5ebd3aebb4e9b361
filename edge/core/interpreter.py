"""Sharing the interpreter among a station's threads."""

import threading

SMALL_CALLS = threading.RLock()
"""Held round a run of small NumPy and OpenCV calls, which must wait for nothing else meanwhile.

Each such call lets go of the GIL, so threads that make them at once wake each other dozens of times a frame.
"""
