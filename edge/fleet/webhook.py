"""Posts each alert to a web address, until it is accepted."""

import json
import threading
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from ..core.faults import Faults
from ..store.store import Store
from .notices import Notices
from .settings import Webhook

_TIMEOUT_SECONDS = 10.0
_POLL_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 300.0


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would take the token elsewhere, and turn the POST into an empty GET."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class WebhookSender:
    def __init__(self, store: Store, station: str, settings: Webhook, faults: Faults) -> None:
        self._notices = Notices(store, station, "the webhook")
        self._url, self._faults = settings.url.get_secret_value(), faults
        self._headers = {"Content-Type": "application/json", "User-Agent": "pestwatch"}
        if settings.token:
            self._headers["Authorization"] = f"Bearer {settings.token.get_secret_value()}"

    def run(self, stopping: threading.Event) -> None:
        """Until `stopping` is set, and then once more."""
        pause = _POLL_SECONDS
        while True:
            last_try = stopping.wait(pause)
            pause = _POLL_SECONDS if self._send() else min(2 * pause, _LONGEST_RETRY_SECONDS)
            if last_try:
                return

    def _send(self) -> bool:
        try:
            self._notices.send(self._post)
        except (OSError, HTTPException) as error:
            cause = error.reason if type(error) is URLError else error
            if isinstance(error, HTTPError):
                error.close()
            host = urlsplit(self._url).hostname
            self._faults.set(
                "webhook", f"webhook at {host}: {cause}; the alert is kept and will be sent again"
            )
            return False
        self._faults.clear("webhook")
        return True

    def _post(self, alert: dict[str, Any]) -> None:
        request = Request(self._url, json.dumps(alert).encode(), self._headers)
        build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_SECONDS).close()
