"""Runs `imagechat` in this process, where run.py has put the peers' PyTorch within reach."""

import contextlib
import io
import json

from imagechat_jax.cli import main


def imagechat(*argv):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = main.run([*map(str, argv), "--json"])
    if status:
        raise RuntimeError(f"imagechat {argv[0]} ended with status {status}.")
    return json.loads(output.getvalue())
