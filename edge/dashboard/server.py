"""Serves a dashboard on a thread of its own."""

import errno
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from ..core.errors import PestwatchError
from .api import application
from .guard import Guard
from .settings import DEFAULT_PORT, Dashboard
from .site import Site


@contextmanager
def serve(site: Site, settings: Dashboard | None = None) -> Iterator[str]:
    """Serves while the block runs, and yields the address."""
    settings = settings or Dashboard()
    config = uvicorn.Config(
        Guard(application(site), settings.checked_token(), site.store),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        limit_concurrency=200,
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)

    def run(listener: socket.socket) -> None:
        try:
            server.run([listener])
        finally:
            if not server.should_exit:
                site.faults.set("dashboard", "the dashboard has stopped; restart pestwatch to bring it back")

    with _listen(settings) as listener:
        host, port = listener.getsockname()[:2]
        host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        thread = threading.Thread(target=run, args=(listener,), name="dashboard", daemon=True)
        thread.start()
        try:
            yield f"http://{host}:{port}/"
        finally:
            server.should_exit = True
            thread.join()


def _listen(settings: Dashboard) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    port = DEFAULT_PORT if settings.port is None else settings.port
    try:
        return socket.create_server((settings.host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE and settings.port is None:  # no reason to stop counting
            return _listen(settings.model_copy(update={"port": 0}))
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise PestwatchError(
            f"the dashboard cannot listen on {settings.host}:{port} ({cause}); give another host or port"
        ) from None
