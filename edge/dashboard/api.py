"""The routes. Each runs on a worker thread, with its parameters checked against a model."""

import tempfile
from collections.abc import Callable, Iterator
from datetime import date
from pathlib import Path
from typing import IO, Annotated, Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from ..core.errors import PestwatchError
from ..core.regions import Regions
from ..core.validation import first_problem
from ..output.spreadsheet import CSV_ENCODING
from ..reports.formats import csv_text
from ..reports.page import html_page
from ..reports.periods import By
from ..reports.tally import What, site_zone, tally
from ..store import review
from ..store.database import DamagedStoreError, DiskFullError
from ..store.records import Source, Verdict
from . import figures
from .dataset import write_dataset
from .guard import refusal
from .live import LiveView
from .metrics import Metrics
from .site import Site

_STATIC = Path(__file__).with_name("static")
_Id = Annotated[int, Field(gt=0, lt=2**63)]
_Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]


class _Nothing(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _AnySource(_Nothing):
    source: str | None = None


class _Report(_AnySource):
    by: By = "day"
    what: What = "insects"


class _Chart(_Report):
    days: int = Field(default=30, ge=1, le=731)
    until: date | None = Field(default=None, ge=date(1960, 1, 1), le=date(9000, 1, 1))


class _Gallery(_AnySource):
    label: str | None = Field(default=None, alias="class")
    after: _Id | None = None
    limit: int = Field(default=60, ge=1, le=500)


class _Catch(_Nothing):
    id: _Id


class _Review(_Catch):
    verdict: Verdict
    label: _Label | None = Field(default=None, alias="class")


class _Drawing(_AnySource):
    regions: Regions | None


class _Picture(_AnySource):
    unless: str | None = None
    """The version that the asker already has."""


class _Api:
    def __init__(self, site: Site) -> None:
        self._site, self._store, self._live = site, site.store, LiveView(site)

    def overview(self, _: _Nothing) -> Any:
        return figures.overview(self._site)

    def counts(self, asked: _Chart) -> Any:
        return figures.counts(self._site, asked.by, asked.what, self._known(asked), asked.days, asked.until)

    def csv(self, asked: _Report) -> Response:
        text = csv_text(tally(self._store, asked.by, asked.what, source=self._known(asked)))
        return Response(text.encode(CSV_ENCODING), 200, _saved_as(f"counts-by-{asked.by}.csv"), "text/csv")

    def report(self, asked: _Report) -> Response:
        page = html_page(self._store, tally(self._store, asked.by, asked.what, source=self._known(asked)))
        return Response(page, 200, _saved_as("report.html"), "text/html")

    def catches(self, asked: _Gallery) -> Any:
        found = review.gallery(
            self._store, self._known(asked), asked.label, after=asked.after, limit=asked.limit
        )
        zone = site_zone(self._store)
        return [
            {**figures.catch(each, zone), "crop": bool(review.crop_path(self._store, each.event.id))}
            for each in found
        ]

    def crop(self, asked: _Catch) -> Response:
        try:
            return Response(
                self._store.pictures.path("crops", asked.id).read_bytes(), media_type="image/jpeg"
            )
        except FileNotFoundError:
            raise HTTPException(404, "the store does not hold that crop") from None

    def judge(self, asked: _Review) -> Any:
        review.correct(self._store, asked.id, asked.verdict, asked.label)
        return {}

    def change_card(self, asked: _AnySource) -> Any:
        self._only_at_a_station()
        source, time = review.declare_card_change(self._store, asked.source)
        return {"source": source, "time": figures.local_time(time, site_zone(self._store))}

    def regions(self, asked: _AnySource) -> Any:
        return review.regions_of(self._store, self._source(asked).source).model_dump(mode="json")

    def draw(self, asked: _Drawing) -> Any:
        self._only_at_a_station()
        review.draw_regions(self._store, self._source(asked).source, asked.regions)
        return self.regions(asked)

    def picture(self, asked: _Picture) -> Any:
        if not (picture := self._live.picture(self._source(asked))):
            raise HTTPException(404, "there is no picture yet")
        return Response(status_code=204) if picture["version"] == asked.unless else picture

    def dataset(self, _: _Nothing) -> Response:
        def chunks(archive: IO[bytes]) -> Iterator[bytes]:
            with archive:
                archive.seek(0)
                yield from iter(lambda: archive.read(2**18), b"")

        # In the store's folder, since a small board may keep /tmp in memory.
        archive = tempfile.TemporaryFile(dir=self._store.folder)  # noqa: SIM115
        try:
            write_dataset(self._store, archive)
        except BaseException:
            archive.close()
            raise
        return StreamingResponse(chunks(archive), 200, _saved_as("reviewed.zip"), "application/zip")

    def health(self, _: _Nothing) -> Any:
        return self._site.health()

    def healthz(self, _: _Nothing) -> Response:
        health = self._site.health()
        return JSONResponse(health, 200 if health["ok"] else 503)

    def metrics(self, _: _Nothing) -> Response:
        return PlainTextResponse(
            Metrics(self._site, self._live).text(), media_type="text/plain; version=0.0.4"
        )

    def _known(self, asked: _AnySource) -> str | None:
        """A misspelt source must not read as a source with no insects."""
        return None if asked.source is None else self._source(asked).source

    def _source(self, asked: _AnySource) -> Source:
        known = review.sources(self._store)
        if asked.source is None and len(known) == 1:
            return next(iter(known.values()))
        if asked.source not in known:
            raise HTTPException(404, "give a source that /api/overview lists")
        return known[asked.source]

    def _only_at_a_station(self) -> None:
        if self._site.is_collector():
            raise PestwatchError("a collector only listens; do this on the station's own dashboard")


def application(site: Site) -> Starlette:
    api = _Api(site)
    routes = [
        _route("GET", "/", _page),
        _route("GET", "/api/overview", api.overview),
        _route("GET", "/api/counts", api.counts),
        _route("GET", "/api/counts.csv", api.csv),
        _route("GET", "/api/report.html", api.report),
        _route("GET", "/api/catches", api.catches),
        _route("GET", "/api/catches/{id}/crop", api.crop),
        _route("POST", "/api/catches/{id}", api.judge),
        _route("POST", "/api/card", api.change_card),
        _route("GET", "/api/regions", api.regions),
        _route("POST", "/api/regions", api.draw),
        _route("GET", "/api/picture", api.picture),
        _route("GET", "/api/dataset.zip", api.dataset),
        _route("GET", "/api/health", api.health),
        _route("GET", "/healthz", api.healthz),
        _route("GET", "/metrics", api.metrics),
        Mount("/static", StaticFiles(directory=_STATIC)),
    ]
    failures = (HTTPException, ValidationError, PestwatchError, OSError)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(failures, _explain))


class _Anything(BaseModel):
    """Mail and chat programs add parameters to links."""


def _page(_: _Anything) -> Response:
    return FileResponse(_STATIC / "index.html")


def _route(method: str, path: str, handler: Callable[[Any], Any]) -> Route:
    """The type of the handler's one parameter says what the query, the body and the path may hold."""
    model = next(iter(get_type_hints(handler).values()))

    async def endpoint(request: Request) -> Response:
        try:
            body = dict(await request.json()) if method == "POST" else {}
        except (TypeError, ValueError, RecursionError):
            raise HTTPException(400, "send one JSON object") from None
        asked = model.model_validate({**request.query_params, **body, **request.path_params})
        answer = await run_in_threadpool(handler, asked)
        return answer if isinstance(answer, Response) else JSONResponse(answer)

    return Route(path, endpoint, methods=[method])


def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail)
    if isinstance(error, ValidationError):
        return refusal(400, first_problem(error))
    return refusal(503 if isinstance(error, OSError | DiskFullError | DamagedStoreError) else 400, str(error))


def _saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="pestwatch-{name}"'}
