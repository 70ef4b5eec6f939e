"""Usage: imagechat serve [--model=DIR]... [--port=N] [--host=ADDRESS] [--cors=ORIGIN]...

Serves a page for talking with photos, and an HTTP API, until Ctrl-C.
"""

import contextlib
import importlib.util
import logging
import re
import threading
from collections.abc import Sequence

from absl import flags

from imagechat_jax.cli import common, model_flags
from imagechat_jax.core import network
from imagechat_jax.errors import UserError

_log = logging.getLogger(__name__)


def define(values: flags.FlagValues, argv: Sequence[str]) -> None:
    flags.DEFINE_multi_string(
        "model", [], "A model folder. Repeat it for more. The default is the companion.", values
    )
    flags.DEFINE_integer(
        "port", 7860, "The port: 7860 by default, or 0 for any free one.", 0, 65535, values
    )
    flags.DEFINE_string(
        "host", "127.0.0.1", "The address to listen on. The default is loopback.", values
    )
    flags.DEFINE_multi_string(
        "cors", [], "A site whose pages may use the API, such as https://example.com.", values
    )
    model_flags.define(values)


def run(arguments: Sequence[str], values: flags.FlagValues) -> common.Output:
    common.positional(arguments)
    if not all(map(importlib.util.find_spec, ("fastapi", "python_multipart", "uvicorn"))):
        raise UserError(
            'The page needs the `web` extra. In the source folder: pip install ".[web]"'
        )
    from imagechat_jax.web import server, service

    origins = list(map(_origin, values.cors))
    with network.listen(common.required(values, "host"), values.port) as listener:
        if not network.host_names(listener):
            _log.warning("The page has no login: anyone who can reach this machine can use it.")
        models = service.Service(values.model, precision=values.precision, tiled=values.tiled)
        with (
            server.running(models, listener, origins) as url,
            contextlib.suppress(KeyboardInterrupt),
        ):
            print(f"Serving at {url} (Ctrl-C stops it)", flush=True)
            models.warm_up()  # While the first visitor opens the page and picks a photo.
            threading.Event().wait()
    return common.Output({"url": url}, "")


def _origin(text: str) -> str:
    """Spells an origin as browsers send it, since no other spelling would ever match."""
    origin = re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", text.lower().rstrip("/"))
    if not re.fullmatch(r"\*|[a-z-]+://[^/?#@*,\s]+", origin):
        raise UserError(
            f"--cors={text} is no origin. Give a scheme and a host, with no path, as in "
            "--cors=http://localhost:3000. Repeat the flag for more."
        )
    return origin
