"""Keeps out those without the token, and other web pages in the browser of someone who has it."""

import hmac

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .settings import is_loopback

_LONGEST_BODY = 10**6
_COOKIE_SECONDS = 365 * 86400
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache, private",
}


def refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, (token or "").encode()
        # Browsers keep cookies by host, not port, so each token has a cookie of its own.
        self._cookie_name = f"pestwatch-{hmac.new(self._token, b'name', 'sha256').hexdigest()[:4]}"
        self._cookie = hmac.new(self._token, b"session", "sha256").hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = Request(scope)
        answer = self._foreign(request) or await self._admit(Request(scope, receive)) or self._app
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
        if request.method not in ("GET", "HEAD"):
            # No form can send this type, and no script elsewhere can without asking first.
            if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
                return refusal(415, "send JSON, with Content-Type: application/json")
            if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > _LONGEST_BODY:
                return refusal(413, "send at most 1 MB, with its Content-Length")
        return None

    async def _admit(self, request: Request) -> Response | None:
        """None lets the request through."""
        path = request.scope["path"]
        if path == "/" or path.startswith("/static/"):  # the page holds no data, and asks for the token
            return None
        if (request.method, path) == ("POST", "/api/session"):
            return await self._sign_in(request)
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if (
            not self._token
            or (scheme.lower() == "bearer" and hmac.compare_digest(bearer.encode("latin-1"), self._token))
            or hmac.compare_digest(request.cookies.get(self._cookie_name, "").encode(), self._cookie.encode())
        ):
            return None
        return refusal(401, "this needs the dashboard's token; send Authorization: Bearer TOKEN")

    async def _sign_in(self, request: Request) -> Response:
        try:
            token = str((await request.json())["token"]).strip().encode()
        except (KeyError, TypeError, ValueError, RecursionError):
            return refusal(400, 'send {"token": TOKEN}')
        if self._token and not hmac.compare_digest(token, self._token):
            return refusal(401, "That is not this dashboard's token.")
        answer = JSONResponse({})
        secure = request.url.scheme == "https"
        answer.set_cookie(
            self._cookie_name, self._cookie, _COOKIE_SECONDS, secure=secure, httponly=True, samesite="strict"
        )
        return answer
