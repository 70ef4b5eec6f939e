from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest
from IPython.core.inputtransformer2 import TransformerManager

COLAB = Path(__file__).parents[2] / "colab"
NAMES = ["ablation_sweep", "talk_with_a_photo", "train_on_your_data", "tune_the_companion"]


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
    assert "pip install" in first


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
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: made if installs else [])
    with pytest.raises(SystemExit, match=message):
        exec(source, {})
    assert made == calls
