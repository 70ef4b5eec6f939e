import shutil

import numpy as np
import pytest
from safetensors.numpy import save

from imagechat_jax.data.photos import open_photo
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import backbones, extraction


@pytest.fixture
def paths(scenes, tmp_path, monkeypatch):
    """Ten photos and an empty cache that takes four in a chunk."""
    monkeypatch.setenv("IMAGECHAT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(extraction, "_CHUNK", 4)
    return sorted((scenes / "images").iterdir())[:10]


@pytest.fixture
def opened(monkeypatch):
    """Lists the photos that are decoded."""
    seen = []
    monkeypatch.setattr(
        extraction, "open_photo", lambda path: seen.append(path) or open_photo(path)
    )
    return seen


def extract(paths):
    return extraction.extract(backbones.load("toy"), paths)


def test_rows_follow_the_paths_and_unreadable_photos_are_named(paths, tmp_path, caplog):
    (tmp_path / "broken.jpg").write_text("no photo")
    copy = shutil.copy(paths[0], tmp_path / "copy.png")
    features = extract([paths[1], None, tmp_path / "broken.jpg", paths[0], copy])
    assert features.present.tolist() == [True, False, False, True, True]
    assert "broken.jpg" in caplog.text
    alone = backbones.load("toy")([open_photo(paths[n]) for n in (1, 0, 0)])["pooled"]
    np.testing.assert_allclose(features.arrays["pooled"][features.present], alone, atol=1e-5)
    assert not features.arrays["pooled"][~features.present].any()


def test_batches_that_run_at_once_keep_their_order(paths):
    backbone = backbones.load("toy")
    alone = backbone(list(map(open_photo, paths)))["pooled"]
    backbone.leaves_cores_idle = True
    together = extraction.extract(backbone, paths).arrays["pooled"]
    np.testing.assert_allclose(together, alone, atol=1e-5)


def test_an_interrupted_extraction_keeps_its_chunks(paths, opened, monkeypatch):
    def interrupted(*arguments, compute=extraction.computed, **options):
        yield next(compute(*arguments, **options))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(extraction, "computed", interrupted)
        extract(paths)
    opened.clear()
    assert extract(paths).present.all()
    assert sorted(opened) == paths[4:]


@pytest.mark.parametrize("suffix", ["npy", "json"])
def test_a_cut_file_is_computed_again(paths, opened, tmp_path, suffix):
    expected = np.array(extract(paths[:8]).arrays["pooled"])
    (folder,) = (tmp_path / "cache").glob("photo_features/*/pooled")
    for path in (next(folder.glob(f"*/*.{suffix}")), *folder.glob("gathered/*/*.npy")):
        path.write_bytes(path.read_bytes()[:-20])
    opened.clear()
    np.testing.assert_array_equal(extract(paths[:8]).arrays["pooled"], expected)
    assert len(opened) == 4


def test_a_model_refuses_other_weights_under_its_backbones_name(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(save({"other": np.ones(1)}))
    identity = {**backbones.load("toy").identity, "weights": "0" * 64}
    with pytest.raises(UserError, match="other weights"):
        backbones.reopen({"name": str(tmp_path), "identity": identity})
