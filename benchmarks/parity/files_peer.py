"""Features in each form that PyTorch saves, and files that `convert` has to refuse."""

import sys
import tarfile
from pathlib import Path

import torch


class RunsCode:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def main(folder):
    features, vector = folder / "resnet18", torch.arange(512.0) % 64
    features.mkdir()
    torch.save(vector.view(1, 512, 1, 1), features / "zip")
    torch.save(vector, features / "old", _use_new_zipfile_serialization=False)
    torch.save(vector.half(), features / "half")
    torch.save(vector.bfloat16(), features / "bfloat")
    torch.save(torch.nn.Parameter(vector), features / "parameter")

    torch.save({"model": RunsCode(folder / "ran")}, folder / "code")
    torch.save(torch.nn.Linear(2, 2), folder / "module")
    (folder / "cut").write_bytes((features / "zip").read_bytes()[:-100])
    with tarfile.open(folder / "tar", "w") as archive:
        archive.add(features / "old", "storages")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
