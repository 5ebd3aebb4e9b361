"""Keeps out those without the token, and other web pages in the browser of someone who has it."""

import hmac
import math

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..core.errors import PestwatchError
from ..store.store import Store
from .access import Sessions, Throttle
from .settings import is_loopback

UPLOAD_PATH = "/api/photos"
PHOTO_MEGABYTES = 50  # a 200-megapixel phone's JPEG has about 40

# No form can send these types, and no script elsewhere can without asking first.
_JSON = ("application/json",), 1
_PHOTO = ("image/", "application/octet-stream"), PHOTO_MEGABYTES
_COOKIE_SECONDS = 365 * 86400
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache, private",
}


def refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, store: Store) -> None:
        self._app, self._token = app, (token or "").encode()
        self._sessions, self._throttle = Sessions(store, self._token), Throttle()
        # Browsers keep cookies by host, not port, so each store has a cookie of its own.
        self._cookie_name = f"pestwatch-{store.identity[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = Request(scope, receive)
        answer = self._foreign(request) or _unfit_body(request) or await self._admit(request) or self._app
        await answer(scope, receive, send_with_headers)

    def _foreign(self, request: Request) -> Response | None:
        headers, host = request.headers, request.headers.get("host", "")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        # Else a page could point its own name at this machine, and become the same origin.
        if not self._token and not is_loopback(name):
            return refusal(403, "open the dashboard as localhost, or give it a token")
        followed_link = request.method == "GET" and request.scope["path"] == "/"
        other_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        other_origin = "origin" in headers and headers["origin"].partition("://")[2] != host
        if (other_site or other_origin) and not followed_link:
            return refusal(403, "other web pages may not use the dashboard")
        return None

    async def _admit(self, request: Request) -> Response | None:
        """None lets the request through."""
        path, cookie = request.scope["path"], request.cookies.get(self._cookie_name, "")
        if path == "/" or path.startswith("/static/"):  # the page holds no data, and asks for the token
            return None
        if path == "/api/session":
            if request.method == "POST":
                return await self._sign_in(request)
            if request.method == "DELETE":
                return await self._sign_out(cookie)
            return JSONResponse({"signed_in": cookie in self._sessions})
        if not self._token or cookie in self._sessions:
            return None
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return refusal(401, "this needs the dashboard's token; send Authorization: Bearer TOKEN")
        return self._refuse_token(request, bearer.encode("latin-1"))

    def _refuse_token(self, request: Request, token: bytes) -> Response | None:
        """While the throttle holds, the right token is refused too: any other answer would give it away."""
        address = request.client.host if request.client else ""
        if seconds := math.ceil(self._throttle.wait_seconds(address)):
            answer = refusal(429, f"Too many wrong tokens. Try again in {math.ceil(seconds / 60)} min.")
            answer.headers["Retry-After"] = str(seconds)
            return answer
        is_right = hmac.compare_digest(token, self._token)
        self._throttle.record(address, token, is_right)
        return None if is_right else refusal(401, "That is not this dashboard's token.")

    async def _sign_in(self, request: Request) -> Response:
        try:
            token = str((await request.json())["token"]).strip().encode()
        except (KeyError, TypeError, ValueError, RecursionError):
            return refusal(400, 'send {"token": TOKEN}')
        answer = JSONResponse({})
        if self._token:
            if refused := self._refuse_token(request, token):
                return refused
            cookie, secure = await run_in_threadpool(self._sessions.begin), request.url.scheme == "https"
            answer.set_cookie(
                self._cookie_name, cookie, _COOKIE_SECONDS, secure=secure, httponly=True, samesite="strict"
            )
        return answer

    async def _sign_out(self, cookie: str) -> Response:
        try:
            await run_in_threadpool(self._sessions.end, cookie)
            answer: Response = JSONResponse({})
        except PestwatchError as error:
            answer = refusal(503, str(error))
        answer.delete_cookie(self._cookie_name)
        return answer


def _unfit_body(request: Request) -> Response | None:
    """Judged by the headers, before a byte of it is read."""
    if request.method != "POST":
        return None
    headers = request.headers
    types, megabytes = _PHOTO if request.scope["path"] == UPLOAD_PATH else _JSON
    if not headers.get("content-type", "").strip().lower().startswith(types):
        return refusal(415, f"send it with Content-Type: {types[-1]}")
    if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > megabytes * 10**6:
        return refusal(413, f"send at most {megabytes} MB, with its Content-Length")
    return None
