"""Puts the page and the API together, and runs them."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import gradio as gr
import uvicorn
from fastapi import FastAPI
from starlette.types import ASGIApp

from imagechat_jax.core import network
from imagechat_jax.web import api
from imagechat_jax.web.chat_tab import ChatTab
from imagechat_jax.web.middleware import PageGuard
from imagechat_jax.web.narrate_tab import NarrateTab
from imagechat_jax.web.service import Service

_HEADER = """
<header>
  <h1>imagechat</h1>
  <p>Talk about a photo, or hear its story. The server saves none of it.</p>
</header>
"""
# Gradio would add what is typed to the name of the chosen style, and so find nothing.
_SELECT_ON_CLICK = """
document.addEventListener("click", ({target}) => target.role === "combobox" && target.select());
"""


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
    with gr.Blocks(title="imagechat", analytics_enabled=False) as page:
        gr.HTML(_HEADER, js_on_load=_SELECT_ON_CLICK, apply_default_css=False)
        if service.chatbots:
            with gr.Tab("Chat", elem_id="chat", elem_classes="tab"):
                ChatTab(service)
        if service.narrates:
            with gr.Tab("Narrate", elem_id="narrate", elem_classes="tab"):
                NarrateTab(service)
    app = FastAPI(openapi_url=None)
    app.mount("/api", api.build(service))
    # The system's fonts, since some of Gradio's themes fetch theirs from Google.
    theme = gr.themes.Default(
        primary_hue="indigo",
        neutral_hue="slate",
        radius_size="lg",
        font=["system-ui", "sans-serif"],
        font_mono=["ui-monospace", "monospace"],
    ).set(body_text_color_subdued="*neutral_500")
    gr.mount_gradio_app(
        app,
        page,
        "/",
        theme=theme,
        css_paths=Path(__file__).with_name("page.css"),
        footer_links=[],
        show_error=False,
        # Left unsaid, each of these could be turned on by an environment variable.
        run_history=False,
        ssr_mode=False,
        mcp_server=False,
    )
    return app
