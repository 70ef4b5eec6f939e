"""What both tabs have: a photo, a place for messages, and events that carry their own state."""

import abc
import base64
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from imagechat_jax.errors import PhotoError, UserError
from imagechat_jax.web import markup
from imagechat_jax.web.service import MAX_PHOTO_BYTES, SAMPLE_PHOTO, TOO_LARGE, Service

# New values, by component. What is left out stays as it is.
Changes = dict[Any, Any]

_PICKER = """
<label>
  <input type="file" accept="image/*" aria-label="Photo">
  <span class="first">Drop a photo here, or click to choose one</span>
  <span class="another">Drop or choose another photo</span>
</label>
"""


class Tab(abc.ABC):
    def __init__(self, service: Service) -> None:
        self._service = service
        self._photo = self._kept("")
        with gr.Row(elem_classes="halves"):
            with gr.Column(scale=5, min_width=280):
                with gr.Column(elem_classes="frame", min_width=0):
                    self._picture = self._view()
                    self._picker = self._view(
                        html_template=_PICKER,
                        js_on_load=Path(__file__).with_name("picker.js").read_text("utf-8"),
                        max_bytes=MAX_PHOTO_BYTES,
                        elem_classes="picker",
                    )
                self._sample = gr.Button("Try a sample photo", size="md", elem_classes="sample")
            with gr.Column(scale=6, min_width=280):
                self._lay_out()
        self._lay_out_below()
        self._notice = self._view(elem_classes="notice")
        self._on(self._picker.too_large, _refuse_size, [], [])
        self._connect()

    @abc.abstractmethod
    def _lay_out(self) -> None:
        """Makes the components beside the photo."""

    def _lay_out_below(self) -> None:
        """Makes any components that span the page."""

    @abc.abstractmethod
    def _connect(self) -> None:
        """Attaches the events."""

    @staticmethod
    def _kept(value: str) -> gr.Textbox:
        """State that the visitor's browser keeps. `gr.State` would keep it on the server."""
        return gr.Textbox(value, visible=False)

    @staticmethod
    def _view(value: str = "", js_on_load: str | None = None, **options: Any) -> gr.HTML:
        return gr.HTML(value, js_on_load=js_on_load, apply_default_css=False, **options)

    def _on_photo(
        self, handler: Callable[..., Changes], inputs: Sequence[Any], outputs: Sequence[Any]
    ) -> None:
        """Calls `handler` with each new photo, in base64, and then the inputs."""
        sample = base64.b64encode(SAMPLE_PHOTO.read_bytes()).decode()
        self._on(self._picker.upload, handler, [self._picker, *inputs], outputs)
        self._on(self._sample.click, functools.partial(handler, sample), inputs, outputs)

    def _on(
        self,
        listen: Callable[..., Any],
        handler: Callable[..., Changes],
        inputs: Sequence[Any],
        outputs: Sequence[Any],
    ) -> None:
        """A handler that raises a UserError changes nothing but the message."""

        def handle(*values: Any) -> Changes:
            try:
                return {self._notice: "", **handler(*values)}
            except UserError as error:
                return {self._notice: markup.problem(str(error))}

        listen(
            handle,
            inputs,
            [self._notice, *outputs],
            queue=False,
            preprocess=False,  # It checks a choice against a session's list, and there is none.
            api_visibility="private",
            show_progress="minimal",
            show_progress_on=self._notice,
        )

    @contextlib.contextmanager
    def _working_on(self, photo: str | None) -> Iterator[bytes]:
        """Yields the bytes of the visitor's file."""
        if not photo:
            raise PhotoError("There is no photo yet, or its file is empty. Choose one.")
        data = base64.b64decode(photo)
        with self._service.working_on(data):
            yield data


def _refuse_size() -> Changes:
    raise PhotoError(TOO_LARGE)
