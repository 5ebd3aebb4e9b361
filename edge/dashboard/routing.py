"""Turns plain functions into routes. Each runs on a worker thread, with its parameters checked by a model."""

import tempfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Annotated, Any, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, StringConstraints
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from ..core.errors import PestwatchError
from ..store.records import Source
from ..store.review import sources
from .site import Site

Id = Annotated[int, Field(gt=0, lt=2**63)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]

_Handler = TypeVar("_Handler", bound=Callable[[Site, Any], Any])


class Nothing(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class One(Nothing):
    id: Id


class Upload(Nothing):
    """The parameters of a request whose body is a file."""

    content: bytes


class AnySource(Nothing):
    source: str | None = None

    def known(self, site: Site) -> str | None:
        """None for all. A misspelt source must not read as a source with no insects."""
        return None if self.source is None else self.one(site).source

    def one(self, site: Site) -> Source:
        known = sources(site.store)
        if self.source is None and len(known) == 1:
            return next(iter(known.values()))
        if self.source not in known:
            raise HTTPException(404, "give a source that /api/overview lists")
        return known[self.source]


class Routes:
    def __init__(self) -> None:
        self._handlers: list[tuple[str, str, Callable[[Site, Any], Any]]] = []

    def __call__(self, method: str, path: str) -> Callable[[_Handler], _Handler]:
        """The type of the handler's second parameter says what the query, the body and the path may hold."""

        def add(handler: _Handler) -> _Handler:
            self._handlers.append((method, path, handler))
            return handler

        return add

    def of(self, site: Site) -> list[Route]:
        return [
            Route(path, _endpoint(site, handler), methods=[method])
            for method, path, handler in self._handlers
        ]


def only_at_a_station(site: Site) -> None:
    if site.is_collector():
        raise PestwatchError("a collector only listens; do this on the station's own dashboard")


def saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="pestwatch-{name}"'}


def large_download(site: Site, name: str, media_type: str, write: Callable[[IO[bytes]], object]) -> Response:
    """It is written whole before it is sent, so that a failure is an error and not a file cut short."""

    def chunks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(lambda: file.read(2**18), b"")

    # In the store's folder, since a small board may keep /tmp in memory.
    file = tempfile.TemporaryFile(dir=None if site.store.read_only else site.store.folder)  # noqa: SIM115
    try:
        write(file)
    except BaseException:
        file.close()
        raise
    return StreamingResponse(chunks(), 200, saved_as(name), media_type)


def _endpoint(site: Site, handler: Callable[[Site, Any], Any]) -> Callable[[Request], Any]:
    model = list(get_type_hints(handler).values())[1]

    async def endpoint(request: Request) -> Response:
        body = {}
        try:
            if issubclass(model, Upload):
                body = {"content": await request.body()}
            elif request.method == "POST":
                body = dict(await request.json())
        except ClientDisconnect:
            raise HTTPException(400, "the link dropped; send it again") from None
        except (TypeError, ValueError, RecursionError):
            raise HTTPException(400, "send one JSON object") from None
        asked = model.model_validate({**request.query_params, **body, **request.path_params})
        answer = await run_in_threadpool(handler, site, asked)
        if not isinstance(answer, Response):
            return JSONResponse(answer)
        if answer.media_type == "image/jpeg":  # a phone need not fetch a photo's megabytes twice
            answer.headers["ETag"] = tag = f'"{zlib.crc32(answer.body)}-{len(answer.body)}"'
            return Response(None, 304) if request.headers.get("if-none-match") == tag else answer
        return answer

    return endpoint
