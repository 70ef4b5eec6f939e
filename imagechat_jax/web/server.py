"""Puts the page and the API together, and runs them."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator

import uvicorn
from fastapi import FastAPI
from starlette.types import ASGIApp

from imagechat_jax.core import network
from imagechat_jax.web import api
from imagechat_jax.web.middleware import PageGuard
from imagechat_jax.web.service import Service


@contextlib.contextmanager
def running(service: Service, listener: socket.socket) -> Iterator[str]:
    """Serves from another thread, and yields the page's address."""
    app = PageGuard(_build(service), network.host_names(listener))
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
    app = FastAPI(openapi_url=None)
    app.mount("/api", api.build(service))
    return app
