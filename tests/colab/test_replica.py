"""Every notebook, from its first cell, on Colab's Python and preinstalled packages."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PREINSTALLED = Path(__file__).with_name("preinstalled.txt")
PYTHON = "3.13"


def command(*argv, **variables):
    env = {**os.environ, **variables}
    done = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def client(name, folder, **fields):
    """Returns a client of a notebook whose form fields are filled in."""
    notebook = nbformat.read(ROOT / "colab" / f"{name}.ipynb", as_version=4)
    for field, value in fields.items():
        pattern = re.compile(rf"^{field} = .*(?=  # @param)", re.MULTILINE)
        (cell,) = (cell for cell in notebook.cells if pattern.search(cell.source))
        cell.source = cell.source.replace(pattern.search(cell.source)[0], f"{field} = {value!r}")
    where = {"metadata": {"path": str(folder)}}
    return NotebookClient(
        notebook, kernel_name="colab", timeout=1800, startup_timeout=600, resources=where
    )


def execute(name, folder, **fields):
    """Returns what a notebook prints, and its count of pictures."""
    cells = client(name, folder, **fields).execute().cells
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    text = "".join(output.text for output in outputs if output.get("name") == "stdout")
    return text, sum("image/png" in output.get("data", {}) for output in outputs)


@pytest.fixture(scope="module")
def replica(tmp_path_factory):
    """Builds the environment, makes it the kernel `colab`, and returns its Python."""
    root = tmp_path_factory.mktemp("colab")
    uv, python = Path(sys.executable).with_name("uv"), root / "env" / "bin" / "python"
    # pyenv's shims hide every Python but the chosen one.
    command(uv, "venv", f"--python={PYTHON}", root / "env", PYENV_VERSION=PYTHON)
    command(uv, "pip", "install", f"--python={python}", "--no-deps", "-r", PREINSTALLED)
    # Colab has loaded NumPy before the first cell runs.
    argv = [
        str(python),
        "-m",
        "ipykernel_launcher",
        "-f",
        "{connection_file}",
        "-c",
        "import numpy",
    ]
    (root / "kernels" / "colab").mkdir(parents=True)
    spec = {"argv": argv, "display_name": "Colab", "language": "python"}
    (root / "kernels" / "colab" / "kernel.json").write_text(json.dumps(spec))
    with pytest.MonkeyPatch.context() as patch:
        for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
            patch.setenv(name, str(root))
        patch.setenv("PATH", str(python.parent), prepend=os.pathsep)
        patch.setenv("PIP_COMPILE", "false")  # Most modules are never imported.
        patch.delenv("PYTHONPATH", raising=False)
        yield python


@pytest.fixture(scope="module")
def installed(replica, tmp_path_factory):
    """Runs the first cell, which all notebooks share, until it has ended its own kernel."""
    content = tmp_path_factory.mktemp("content")
    clone = content / "imagechat_jax"
    shutil.copytree(ROOT / "imagechat_jax", clone / "imagechat_jax")
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, clone)
    first = client("talk_with_a_photo", content, PACKAGE=clone.name)
    with first.setup_kernel():
        kernel = first.km.provisioner.process
        with pytest.raises(CellExecutionError) as stopped:
            first.execute_cell(first.nb.cells[1], 1)
        assert stopped.value.evalue.startswith("Installed"), stopped.value
        kernel.wait(timeout=120)
    return replica


@pytest.fixture(scope="module")
def companion(smoke, tmp_path_factory):
    """A model with the companion's abilities, whose base and detector are tiny and random."""
    from imagechat_jax import api
    from imagechat_jax.pretrained import owlvit_tiny

    folder = tmp_path_factory.mktemp("companion")
    api.train(smoke("vlm", {"model.detector": owlvit_tiny.folder()}), folder)
    return str(folder)


def test_colabs_transformers_still_works(installed):
    found = command(installed, "-c", "import transformers as t; print(t.__version__)").split()[-1]
    assert f"transformers=={found}" in PREINSTALLED.read_text().split()
    checked = subprocess.run([installed, "-m", "pip", "check"], capture_output=True, text=True)
    # Colab itself leaves out IPython's jedi.
    assert [line.split()[0] for line in checked.stdout.splitlines()] == ["ipython"], checked.stdout


def test_talk_with_a_photo(installed, companion, tmp_path):
    text, pictures = execute("talk_with_a_photo", tmp_path, MODEL=companion, ANSWER="the cup")
    assert len(re.findall(r"^Bot: \S", text, re.MULTILINE)) == 3
    assert re.search(r"Question: \w", text) and "Story:" in text
    assert "Interests: the cup" in text and (tmp_path / "talk.json").exists()
    assert pictures == 1 + text.count(" -> ")


def test_tune_the_companion(installed, companion, tmp_path):
    text, _ = execute("tune_the_companion", tmp_path, MODEL=companion, EPOCHS=20)
    before, after = re.findall(r"^(?:Before|After): (.+)", text, re.MULTILINE)
    assert "No problems." in text and before != after
    rows = (tmp_path / "my_voice" / "metrics.jsonl").read_text().splitlines()
    assert json.loads(rows[-1])["loss"] < json.loads(rows[0])["loss"]


def test_train_on_your_data(installed, tmp_path):
    text, pictures = execute("train_on_your_data", tmp_path, PRESET="retrieval:smoke")
    whole, no_photo, no_style = map(float, re.findall(r"R@1[\w ]*: ([\d.]+)", text))
    assert whole > max(no_photo, no_style)
    assert "'missing_images': 0" in text
    assert re.search(r"Sweet: (What a lovely|I adore)", text)
    assert pictures == 2


def test_ablation_sweep_with_a_plug_in(installed, tmp_path):
    _, pictures = execute("ablation_sweep", tmp_path, SIZE="smoke", SEEDS=1, ABLATED=["photo"])
    table = (tmp_path / "ablation" / "tables.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (\w[\w ]*\w) .* ([\d.]+) \| +1 \|$", table, re.MULTILINE)
    overall = {row: float(score) for row, score in rows}
    assert len(overall) == 3
    assert overall["All inputs"] > overall["No photo"]
    assert overall["Gated combiner"] > overall["No photo"]
    assert pictures == 1
