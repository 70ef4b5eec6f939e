import copy
import functools
from pathlib import Path

import pytest

from imagechat_jax import api, registry


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def forget(monkeypatch):
    """Keeps a test's plug-ins to itself. Calling it drops them, as a new process would."""
    registry.names("task")
    built_in = registry._entries

    def forget():
        monkeypatch.setattr(registry, "_entries", copy.deepcopy(built_in))
        installed = functools.cache(registry._load_installed.__wrapped__)
        monkeypatch.setattr(registry, "_load_installed", installed)

    forget()
    return forget


@pytest.fixture
def colours(examples, shared, worker_id, forget):
    """The folder of a trained colour task, whose plug-in is not loaded."""
    api.train(str(examples / "colour_task.py"), folder := shared / f"colours-{worker_id}")
    forget()
    return folder


@pytest.fixture
def red_photo(tmp_path):
    from PIL import Image

    Image.new("RGB", (40, 30), "red").save(tmp_path / "red.jpg")
    return tmp_path / "red.jpg"
