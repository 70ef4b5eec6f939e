import json
import os

import pytest

os.environ.update(JAX_PLATFORMS=os.environ.get("JAX_PLATFORMS", "cpu"))
os.environ.update(TPU_SKIP_MDS_QUERY="1", NO_GCE_CHECK="true", HF_HUB_OFFLINE="1")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Keeps tests out of the user's cache."""
    folder = tmp_path_factory.mktemp("cache")
    os.environ["IMAGECHAT_CACHE"] = str(folder)
    return folder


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
