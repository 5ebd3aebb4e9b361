"""The application: the page, the routes of each subject, and what a failure is told as."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from ..core.errors import PestwatchError
from ..core.validation import first_problem
from ..store.database import DamagedStoreError, WriteFailedError
from . import catches, counts, fieldwork, overview, shapes, teaching
from .guard import refusal
from .live import LiveView
from .metrics import Metrics
from .routing import AnySource, Nothing, Routes
from .site import Site

_STATIC = Path(__file__).with_name("static")


class _Anything(BaseModel):
    """The page reads its own address, to which mail and chat programs add parameters."""


class _Picture(AnySource):
    unless: str | None = None
    """The version that the asker already has."""


def application(site: Site) -> Starlette:
    route, live = Routes(), LiveView(site)

    @route("GET", "/")
    def page(_: Site, asked: _Anything) -> Response:
        return FileResponse(_STATIC / "index.html")

    @route("GET", "/api/picture")
    def picture(site: Site, asked: _Picture) -> Any:
        if not (picture := live.picture(asked.one(site))):
            raise HTTPException(404, "there is no picture yet")
        return Response(status_code=204) if picture["version"] == asked.unless else picture

    @route("GET", "/api/health")
    def health(site: Site, _: Nothing) -> Any:
        return site.health()

    @route("GET", "/healthz")
    def healthz(site: Site, _: Nothing) -> Response:
        health = site.health()
        return JSONResponse(health, 200 if health["ok"] else 503)

    @route("GET", "/metrics")
    def metrics(site: Site, _: Nothing) -> Response:
        return PlainTextResponse(Metrics(site, live).text(), media_type="text/plain; version=0.0.4")

    subjects = (
        route,
        overview.route,
        counts.route,
        catches.route,
        fieldwork.route,
        shapes.route,
        teaching.route,
    )
    routes = [
        *(each for subject in subjects for each in subject.of(site)),
        Mount("/static", StaticFiles(directory=_STATIC)),
    ]
    failures = HTTPException, ValidationError, PestwatchError, OSError
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(failures, _explain))


def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail)
    if isinstance(error, ValidationError):
        return refusal(400, first_problem(error))
    return refusal(
        503 if isinstance(error, OSError | WriteFailedError | DamagedStoreError) else 400, str(error)
    )
