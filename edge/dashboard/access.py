"""Who may use a dashboard: the sessions of browsers, and the throttle on guesses at the token."""

import hmac
import secrets
import time
from collections.abc import Callable
from contextlib import suppress

from ..core.errors import PestwatchError
from ..store.store import Store

_MOST_SESSIONS = 200  # beyond it, the oldest browser is asked for the token again
_GUESS_SECONDS = 600.0
_GUESSES_EACH = 10
_GUESSES_IN_ALL = 100  # since one machine can have many addresses


class Sessions:
    """Each is random, so that a cookie tells nothing of the token and a sign-out ends only its own.

    The store keeps a digest under the token: a session outlasts a restart, but not a new token.
    """

    def __init__(self, store: Store, token: bytes) -> None:
        self._store, self._token = store, token
        self._digests = set(store.note("sessions", []))

    def __contains__(self, cookie: str) -> bool:
        return self._digest(cookie) in self._digests

    def begin(self) -> str:
        cookie = secrets.token_urlsafe()
        self._digests.add(self._digest(cookie))
        with suppress(PestwatchError):  # on a full or read-only disk, it lasts until the restart
            kept = [*self._store.note("sessions", []), self._digest(cookie)]
            self._store.set_note("sessions", kept[-_MOST_SESSIONS:])
        return cookie

    def end(self, cookie: str) -> None:
        self._digests.discard(digest := self._digest(cookie))
        if digest in (kept := self._store.note("sessions", [])):
            self._store.set_note("sessions", [each for each in kept if each != digest])

    def _digest(self, cookie: str) -> str:
        return hmac.new(self._token, cookie.encode(), "sha256").hexdigest()


class Throttle:
    """Counts different wrong tokens, so that a script with last month's token locks nobody out."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._guesses: dict[tuple[str, int], float] = {}
        self._trusted: set[str] = set()
        """Addresses that have given the token. Guesses from elsewhere do not hold them up."""

    def wait_seconds(self, address: str) -> float:
        """Until a token from there is looked at again; 0 if it is now."""
        now = self._clock()
        self._guesses = {guess: until for guess, until in self._guesses.items() if until > now}
        own = [until for (guesser, _), until in self._guesses.items() if guesser == address]
        if len(own) >= _GUESSES_EACH:
            return min(own) - now
        if len(self._guesses) >= _GUESSES_IN_ALL and address not in self._trusted:
            return min(self._guesses.values()) - now
        return 0

    def record(self, address: str, token: bytes, is_right: bool) -> None:
        if is_right:
            self._trusted.add(address)
        else:
            self._guesses.setdefault((address, hash(token)), self._clock() + _GUESS_SECONDS)
