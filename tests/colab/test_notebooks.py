import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest
from IPython.core.inputtransformer2 import TransformerManager

COLAB = Path(__file__).parents[2] / "colab"
NAMES = ["ablation_sweep", "talk_with_a_photo", "train_on_your_data"]


def read(name):
    return nbformat.read(COLAB / f"{name}.ipynb", as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def test_notebooks_are_stored_without_outputs_and_install_alike():
    assert sorted(path.stem for path in COLAB.glob("*.ipynb")) == NAMES
    notebooks = [read(name) for name in NAMES]
    for notebook in notebooks:
        nbformat.validate(notebook)
        assert not any(cell.outputs or cell.execution_count for cell in code_cells(notebook))
        assert sum("pip install" in cell.source for cell in notebook.cells) == 1
    (first,) = {code_cells(notebook)[0].source for notebook in notebooks}
    assert 'pip install --quiet "{PACKAGE}"' in first


@pytest.mark.parametrize(
    ("package", "installs", "message", "calls"),
    [
        ("", True, "Set PACKAGE", []),
        ("a.whl", False, "pip failed", ["pip"]),
        ("a.whl", True, "run all cells again", ["pip", "restart"]),
    ],
)
def test_the_first_cell_restarts_only_after_installing(
    package, installs, message, calls, tmp_path, monkeypatch
):
    made = []
    shell = SimpleNamespace(
        run_line_magic=lambda name, _: made.append(name),
        kernel=SimpleNamespace(do_shutdown=lambda restart: restart and made.append("restart")),
    )
    source = code_cells(read(NAMES[0]))[0].source.replace('= ""  #', f"= {package!r}  #")
    source = TransformerManager().transform_cell(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    monkeypatch.setattr("importlib.util.find_spec", lambda _: installs and made)
    with pytest.raises(SystemExit, match=message):
        exec(source, {})
    assert made == calls


@pytest.fixture
def execute(tmp_path, monkeypatch):
    """Runs a notebook at smoke size, in an empty folder. Returns its text and its pictures."""
    from nbclient import NotebookClient

    monkeypatch.setenv("IMAGECHAT_SMOKE", "1")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # The user's own kernels stay out of it.
        monkeypatch.setenv(name, str(tmp_path / name))

    def run(name):
        where = {"metadata": {"path": str(tmp_path)}}
        done = NotebookClient(read(name), timeout=3600, startup_timeout=600, resources=where)
        outputs = [output for cell in code_cells(done.execute()) for output in cell.outputs]
        text = "".join(output.get("text", "") for output in outputs)
        return text, sum("image/png" in output.get("data", {}) for output in outputs)

    return run


@pytest.mark.slow
def test_talk_with_a_photo(execute):
    text, pictures = execute("talk_with_a_photo")
    assert len(set(re.findall(r"^(?:Sweet|Gloomy|Curious): (.+)", text, re.MULTILINE))) == 3
    assert len(set(re.findall(r"Bot: (.+)", text))) == 2
    assert re.search(r"Narrative: \w", text)
    assert pictures > 1
    assert "Choices in profile.json: 1" in text


@pytest.mark.slow
def test_train_on_your_data(execute):
    text, pictures = execute("train_on_your_data")
    whole, no_photo, no_style = map(float, re.findall(r"R@1[\w ]*: ([\d.]+)", text))
    assert whole > max(no_photo, no_style)
    assert "'missing_images': 0" in text
    assert re.search(r"Sweet: (What a lovely|I adore)", text)
    assert pictures == 2


@pytest.mark.slow
def test_ablation_sweep(execute, tmp_path):
    _, pictures = execute("ablation_sweep")
    table = (tmp_path / "ablation" / "tables.md").read_text(encoding="utf-8")
    overall = dict(re.findall(r"^\| (\w[\w ]*\w) .* ([\d.]+) \| +1 \|$", table, re.MULTILINE))
    assert len(overall) == 4
    assert max(overall, key=lambda row: float(overall[row])) == "All inputs"
    assert pictures == 1
