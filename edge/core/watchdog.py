"""Telling whatever restarts this process that it is alive. A hung driver can freeze all of Python."""

import os
import signal
import socket
from contextlib import suppress

_ALARM_VARIABLE = "PESTWATCH_WATCHDOG_SECONDS"


def has_watchdog() -> bool:
    """Whether this process is started again when it ends."""
    return bool(os.environ.get("NOTIFY_SOCKET") or os.environ.get(_ALARM_VARIABLE))


def feed_watchdog() -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):  # systemd's; see sd_notify(3)
        address = "\0" + address[1:] if address[0] == "@" else address
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.sendto(b"READY=1\nWATCHDOG=1", socket.MSG_DONTWAIT, address)
    # Docker restarts no unhealthy container, only one that has ended. The kernel ends this one at the alarm.
    if seconds := os.environ.get(_ALARM_VARIABLE):
        signal.alarm(int(seconds))


def stop_watchdog() -> None:
    """For a process that goes on after its station has finished."""
    if os.environ.get(_ALARM_VARIABLE):
        signal.alarm(0)
