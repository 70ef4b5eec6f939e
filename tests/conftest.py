import json
import os
import tempfile
from pathlib import Path

import filelock
import pytest

os.environ.update(JAX_PLATFORMS=os.environ.get("JAX_PLATFORMS", "cpu"))
os.environ.update(TPU_SKIP_MDS_QUERY="1", NO_GCE_CHECK="true", HF_HUB_OFFLINE="1")
# The tests' programs are tiny, and take far longer to optimise than to run.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "true")


def pytest_configure(config):
    """Many tests compile the same small programs, so a run shares a compilation cache."""
    folder = tempfile.TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", folder.name)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")


@pytest.fixture(scope="session")
def shared(tmp_path_factory, worker_id):
    """A folder that all of a run's workers see, so that they train each model once."""
    base = tmp_path_factory.getbasetemp()
    return base if worker_id == "master" else base.parent


@pytest.fixture(scope="session", autouse=True)
def cache(shared):
    """Keeps tests out of the user's cache."""
    os.environ["IMAGECHAT_CACHE"] = str(shared / "cache")
    return shared / "cache"


@pytest.fixture
def imagechat(capsys):
    """Runs a command line in this process. Returns its JSON, or its message if it fails."""
    from imagechat_jax.cli import main

    def run(*argv, status=0):
        capsys.readouterr()
        found = main.run([*map(str, argv), "--json"])
        out, err = capsys.readouterr()
        assert found == status, err
        return json.loads(out) if out else err

    return run


@pytest.fixture(scope="session")
def scenes():
    """The synthetic data folder."""
    from imagechat_jax.data import synthetic

    return synthetic.folder()


@pytest.fixture(scope="session")
def retriever(shared):
    """The folder of a trained `retrieval:smoke`. Copy it before changing it."""
    return _trained("retrieval", shared)


@pytest.fixture(scope="session")
def generator(shared):
    """The folder of a trained `generative:smoke`. Copy it before changing it."""
    return _trained("generative", shared)


@pytest.fixture(scope="session")
def narrative_model(shared):
    """The folder of a trained `narrative:smoke`. Copy it before changing it."""
    return _trained("narrative", shared)


def _trained(name, shared):
    from imagechat_jax import api

    with filelock.FileLock(shared / f"{name}.lock"):
        api.train(f"{name}:smoke", shared / name)
    return shared / name


@pytest.fixture(scope="session")
def smoke():
    """Returns a smoke config, with changes given by dotted name."""
    from imagechat_jax.core import configs
    from imagechat_jax.core.sections import changed

    return lambda name, changes=(): changed(configs.load(f"{name}:smoke"), dict(changes))


@pytest.fixture(scope="session")
def untrained(smoke):
    """Returns a smoke task and random weights, drawn without compiling anything."""
    import jax
    import numpy as np

    from imagechat_jax import registry

    def make(name, changes=()):
        config, random = smoke(name, changes), np.random.RandomState(0)
        task = registry.lookup("task", config.task).prepare(config, None)

        def draw(path, leaf):
            mean = path[-1].key in ("scale", "var")
            return random.normal(mean, 0.1, leaf.shape).astype(leaf.dtype)

        shapes = jax.eval_shape(task.module.init, jax.random.key(0), task.blank_batch(2))
        return task, jax.tree.map_with_path(draw, shapes)

    return make


@pytest.fixture
def own_data(tmp_path, scenes):
    """Writes splits of records to a data folder that holds the synthetic photos."""

    def write(**splits):
        folder = tmp_path / "data"
        if not folder.exists():
            folder.mkdir()
            (folder / "images").symlink_to(scenes / "images")
        for split, records in splits.items():
            (folder / f"{split}.json").write_text(json.dumps(records))
        return folder

    return write


@pytest.fixture
def scene_records(scenes):
    """Returns a fresh copy of a synthetic split's records."""
    return lambda split: json.loads((scenes / f"{split}.json").read_text())


@pytest.fixture(scope="session")
def as_served():
    """Returns a loaded model, named `fake`, that serves the object."""
    from imagechat_jax.training.model_folder import ModelFolder

    def make(served):
        model = ModelFolder.__new__(ModelFolder)
        model.name, model.kind, model.path, model.inference = "fake", "fake", Path("fake"), {}
        model.serve = lambda **options: served
        return model

    return make
