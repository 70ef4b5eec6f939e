"""Puts the page and the API together, and runs them."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator, Sequence

import uvicorn
from starlette.types import ASGIApp

from imagechat_jax.core import network
from imagechat_jax.web import api, middleware, page
from imagechat_jax.web.service import Service


@contextlib.contextmanager
def running(service: Service, listener: socket.socket, cors: Sequence[str] = ()) -> Iterator[str]:
    """Serves from another thread, and yields the page's address."""
    app = middleware.guarded(_build(service), service.queue, network.host_names(listener), cors)
    config = uvicorn.Config(app, ws="none", log_level="warning")
    config.timeout_graceful_shutdown = 5
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        while not server.started:
            if not thread.is_alive():
                raise RuntimeError("The web server failed to start.")
            time.sleep(0.02)
        yield network.url(listener)
    finally:
        server.should_exit = True
        thread.join()


def _build(service: Service) -> ASGIApp:
    app = api.build(service)
    page.add_to(app, service)
    return app
