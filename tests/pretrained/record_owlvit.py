"""Records what transformers makes of the tiny OWL-ViT, as owlvit.npz.

    python tests/pretrained/record_owlvit.py PEER_PYTHON

benchmarks/parity/set_up.sh provides PEER_PYTHON. Run this again when the tiny model changes.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from imagechat_jax.pretrained import owlvit_tiny

HERE = Path(__file__).absolute().parent


def main(peer_python, folder):
    pixels = np.random.RandomState(0).randint(0, 256, (13, 21, 3), np.uint8)
    Image.fromarray(pixels).save(folder / "photo.png")
    (folder / "source.txt").write_text(owlvit_tiny.folder())
    peer = HERE.parents[1] / "benchmarks/parity/owlvit_peer.py"
    subprocess.run([peer_python, peer, folder, folder / "photo.png"], check=True)
    np.savez_compressed(HERE / "owlvit.npz", pixels=pixels, **np.load(folder / "outputs.npz"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
