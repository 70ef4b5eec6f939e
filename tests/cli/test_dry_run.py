from pathlib import Path

import pytest

CONFIGS = Path(__file__).parents[2] / "configs"
PLACES = ("--dry-run", "--config.data.source=absent", "--workdir=out")


@pytest.fixture(autouse=True)
def nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IMAGECHAT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("IMAGECHAT_ACCELERATOR", "tpu")  # A dry run needs none.
    yield
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name", ["generative:best", "narrative:paper", "vlm:best", f"{CONFIGS}/tpu_slice.py:retrieval"]
)
def test_a_sound_config_passes_without_data(imagechat, name):
    assert imagechat("train", f"--config={name}", *PLACES, "--devices=4") == {"notes": []}


@pytest.mark.parametrize(
    ("name", "flag", "remedy"),
    [
        ("retreival:paper", "--overwrite", "retrieval"),
        ("retrieval:papre", "--overwrite", "Choose from"),
        ("retrieval:paper", "--config.train.batchsize=8", "Nearest: train.batch_size"),
        ("retrieval:paper", "--config.train.batch_size=many", "many"),
        ("retrieval:paper", "--config.train.dtype=bf16", "one of float32, bfloat16"),
        ("retrieval:paper", "--config.backbone.preprocessing=fix", "one of published, fixed"),
        ("retrieval:paper", "--config.data.source=", "Give --config.data.source"),
        ("retrieval:paper", "--config.data.source=gs://bucket/data", "Copy it to a disk"),
        ("retrieval:paper", "--workdir=", "--workdir is needed"),
        ("retrieval:paper", "--overwrit", "Did you mean: overwrite"),
        ("generative:paper", "--config.ranking.method=smaple", "sample"),
        ("narrative:paper", "--config.answers.reads=('vga',)", "Choose from"),
        ("generative:paper", "--devices=64", "32 of the 64 devices would hold only padding"),
        ("vlm:best", "--devices=16", "multiple of 32, or lower config.train.accumulate"),
        ("narrative:paper", "--devices=64", ".train.batch_size is 32"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(imagechat, name, flag, remedy):
    assert remedy in imagechat("train", f"--config={name}", *PLACES, flag, status=2)


def test_padding_is_told_of(imagechat):
    (note,) = imagechat("train", "--config=retrieval:paper", *PLACES, "--devices=16")["notes"]
    assert "500, which is padded to 512" in note


def test_a_sweeps_rows_are_checked_without_the_data_that_they_ask_about(imagechat):
    sweep = ("sweep", "run", f"--config={CONFIGS}/tables3_7_inputs.py:retrieval:smoke", *PLACES)
    assert imagechat(*sweep) == {"notes": []}
    assert "There is no run 999" in imagechat(*sweep, "--index=999", status=2)
    assert "only padding" in imagechat(*sweep, "--devices=256", status=2)


def test_a_command_without_a_config_has_its_flags_checked(imagechat):
    assert imagechat("evaluate", "--model=absent", "--dry-run") == {"notes": []}
    assert "goes with --dry-run" in imagechat("evaluate", "--devices=8", status=2)
