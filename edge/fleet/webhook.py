"""Posts each alert to a web address."""

import json
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from ..core.faults import Faults
from ..store.store import Store
from .notices import AlertSender, DeliveryError, Notice
from .settings import Webhook

_TIMEOUT_SECONDS = 10.0


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would take the token elsewhere, and turn the POST into an empty GET."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class WebhookSender(AlertSender):
    def __init__(self, store: Store, station: str, settings: Webhook, faults: Faults) -> None:
        super().__init__(store, station, "webhook", self._post, faults)
        self._url = settings.url.get_secret_value()
        self._headers = {"Content-Type": "application/json", "User-Agent": "pestwatch"}
        if settings.token:
            self._headers["Authorization"] = f"Bearer {settings.token.get_secret_value()}"

    def _post(self, notice: Notice) -> None:
        request = Request(self._url, json.dumps(notice).encode(), self._headers)
        try:
            build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_SECONDS).close()
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError):
                error.close()
            cause = error.reason if type(error) is URLError else error
            raise DeliveryError(f"webhook at {urlsplit(self._url).hostname}: {cause}") from None
