"""`convert` on real PyTorch files, which the tests cannot make."""

import contextlib
import io

import numpy as np
from command import imagechat

from imagechat_jax.cli import main
from imagechat_jax.pretrained import image_modes

CAUSES = {
    "code": "run their code",
    "module": "state_dict()",
    "cut": "cut short",
    "tar": "tar format",
}


def compare(folder, photo):
    output = imagechat("convert", folder / "resnet18", folder / "features")["output"]
    expected = np.tile(np.arange(512) % 64, (5, 1))
    yield (
        "old and new containers, and 16-bit tensors",
        image_modes.find(output).table.rows,
        expected,
    )
    refused = []
    for name, cause in CAUSES.items():
        with contextlib.redirect_stderr(io.StringIO()) as message:
            status = main.run(["convert", str(folder / name), str(folder / "refused")])
        refused.append(status == 2 and cause in message.getvalue())
    yield "unsafe and damaged files are refused with their cause", refused, [True] * len(CAUSES)
    yield "no code of theirs ran", [(folder / "ran").exists()], [False]
