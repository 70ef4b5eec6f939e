from pathlib import Path

import pytest

from imagechat_jax import api


@pytest.fixture
def trained(imagechat, tmp_path, monkeypatch):
    """Runs `train` on some files, and returns the config that it would train."""
    configs = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(api, "train", lambda c, *_, **__: configs.append(c) or {"parts": {}})

    def run(*argv, status=0, **files):
        for name, content in files.items():
            Path(name).write_bytes(content)
        message = imagechat("train", "--workdir=run", *argv, status=status)
        return message if status else configs[-1]

    return run


def test_a_flagfile_changes_config_fields(trained):
    config = trained("--config=retrieval:smoke", "--flagfile=a", a=b"--config.train.steps=2")
    assert config.train.steps == 2


def test_nested_files_as_windows_saves_them(trained):
    a = b"\xef\xbb\xbf# Mine\r\n--config=generative:smoke\r\n\r\n  --flagfile=b\r\n// End\r\n"
    b = b"--config.train.steps 2\n--config.seed=5\n--noconfig.inputs.photo\n"
    config = trained("--flagfile", "a", "--config.seed=7", a=a, b=b)
    found = config.task, config.train.steps, config.seed, config.inputs.photo
    assert found == ("generative", 2, 7, False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"--config.train.step=2", "Nearest: train.steps"),
        (b"--flagfile=a", "includes itself"),
        (b"--flagfile=absent", "Cannot read"),
        (b"--flagfile", "names no file"),
        ("--config.seed=1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_is_named(trained, content, message):
    assert message in trained("--config=retrieval:smoke", "--flagfile=a", a=content, status=2)


def test_other_commands_take_one_too(imagechat, tmp_path):
    (tmp_path / "a").write_text("synthetic\n--decode_photos\n")
    expected = imagechat("validate", "synthetic", "--decode_photos")
    assert imagechat("validate", f"--flagfile={tmp_path / 'a'}") == expected


@pytest.mark.parametrize("flag", ["flagfile", "plugin"])
def test_a_file_of_instructions_is_never_an_output(imagechat, tmp_path, flag):
    (file := tmp_path / "mine.py").write_text("# Mine\n")
    argv = ("evaluate", f"--{flag}={file}", f"--predictions={file}", "--overwrite")
    assert "among this command's inputs" in imagechat(*argv, status=2)
    assert file.read_text() == "# Mine\n"


def test_a_config_file_is_never_an_output(imagechat, tmp_path):
    text = "import imagechat_jax\nget_config = lambda: imagechat_jax.load_config('retrieval:smoke')"
    (file := tmp_path / "mine.py").write_text(text)
    (tmp_path / "metrics.jsonl").symlink_to(file)
    argv = ("train", f"--config={file}", f"--workdir={tmp_path}", "--overwrite")
    assert "among this command's inputs" in imagechat(*argv, status=2)
