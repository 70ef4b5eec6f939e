"""`imagechat convert --to`. benchmarks/parity opens the results in transformers and PEFT."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy

from imagechat_jax import registry
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import hub, smolvlm_files
from imagechat_jax.systems.vlm import export
from imagechat_jax.training.model_folder import save_part
from imagechat_jax.training.task import TrainedPart

LAYER = "model.text_model.layers.{}.self_attn.q_proj"


@pytest.fixture
def tuned(smoke, tmp_path):
    """Writes a model whose trained arrays are all random. Returns its folder and those arrays."""

    def write(changes=()):
        config, random = smoke("vlm", changes), np.random.RandomState(0)
        task = registry.lookup("task", "vlm").prepare(config)
        shapes = jax.eval_shape(task.initial_variables, jax.random.key(0))
        variables = jax.tree.map(lambda x: random.normal(size=x.shape).astype(x.dtype), shapes)
        part = TrainedPart(task, variables, "", np.zeros(0, np.uint64))
        save_part(tmp_path / "model", config, "vlm", part, {})
        return tmp_path / "model", variables["params"]

    return write


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_the_adapter_added_to_the_base_is_the_merged_model(imagechat, tuned, tiny, tmp_path):
    model, params = tuned()
    for to in export.FORMATS:
        assert imagechat("convert", model, tmp_path / to, f"--to={to}")["kind"] == to
        photos = json.loads((tmp_path / to / "preprocessor_config.json").read_text())
        assert photos["do_image_splitting"] is False
    settings = json.loads((tmp_path / "peft/adapter_config.json").read_text())
    terms = safetensors.numpy.load_file(tmp_path / "peft/adapter_model.safetensors")
    assert settings["base_model_name_or_path"] == tiny
    assert sum(x.size for x in terms.values()) == sum(x.size for x in jax.tree.leaves(params))
    assert [LAYER.format(n) in settings["target_modules"] for n in range(3)] == [False, True, True]

    expected, scale = hub.read_weights(tiny), settings["lora_alpha"] / settings["r"]
    for name in settings["target_modules"]:
        a, b = (terms[f"base_model.model.{name}.lora_{x}.weight"] for x in "AB")
        expected[f"{name}.weight"] += scale * b @ a
    merged = hub.read_weights(str(tmp_path / "transformers"))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), merged, expected)


def test_an_adapter_is_never_passed_over_for_its_base(imagechat, tuned, tiny, tmp_path):
    imagechat("convert", tuned()[0], out := tmp_path / "peft", "--to=peft")
    assert "holds a PEFT adapter" in imagechat("evaluate", f"--model={out}", status=2)
    shutil.copytree(tiny, out, dirs_exist_ok=True)
    flags = ("--config=vlm:smoke", f"--config.model.base={out}", f"--workdir={tmp_path / 'run'}")
    assert "holds a PEFT adapter" in imagechat("train", *flags, status=2)


@pytest.mark.parametrize(
    ("tuning", "parts"), [("decoder", "decoder"), ("full", "decoder and tower")]
)
def test_tuned_weights_go_only_to_transformers(imagechat, tuned, tiny, tmp_path, tuning, parts):
    (model, params), out = tuned({"model.tuning": tuning}), tmp_path / "out"
    assert f"its {parts} were" in imagechat("convert", model, out, "--to=peft", status=2)
    assert not out.exists()
    imagechat("convert", model, out, "--to=transformers")
    config = smolvlm_files.read_config(str(out))
    assert config == smolvlm_files.read_config(tiny)
    assert json.loads((out / "config.json").read_text())["dtype"] == "float32"
    for part in ("tower", "decoder"):
        expected = params.get(part) or smolvlm_files.read_params(tiny, config, part)
        found = smolvlm_files.read_params(str(out), config, part)
        jax.tree.map(np.testing.assert_array_equal, found, expected)


@pytest.mark.parametrize("to", export.FORMATS)
def test_no_trained_term_is_dropped(tiny, engine, recorded, tmp_path, to):
    terms, extra = recorded.adapter(engine.config), np.ones(3, np.float32)
    for params, name in [
        ({"decoder": {"lora": terms}, "styles": extra}, "styles"),
        ({"decoder": {"lora": {**terms, "gate": extra}}}, "decoder/lora/gate"),
    ]:
        with pytest.raises(UserError, match=f"trained {name},"):
            export.export(tiny, params, recorded.LORA, tmp_path / "out", to)


def test_overwriting_leaves_no_adapter_to_be_added_twice(imagechat, tuned, tmp_path):
    model, out = tuned()[0], tmp_path / "out"
    imagechat("convert", model, out, "--to=peft")
    (out / "README.md").write_text("Mine.")
    before = contents(out)
    assert "--overwrite" in imagechat("convert", model, out, "--to=transformers", status=2)
    assert contents(out) == before
    imagechat("convert", model, out, "--to=transformers", "--overwrite")
    assert (out / "README.md").exists() and not list(out.glob("adapter*"))


def test_the_base_is_never_replaced_and_must_be_the_tuned_one(imagechat, tuned, tiny, tmp_path):
    base = shutil.copytree(tiny, tmp_path / "base")
    model, before = tuned({"model.base": str(base)})[0], contents(base)
    command = ("convert", model, base, "--to=transformers", "--overwrite")
    assert "inputs" in imagechat(*command, status=2)
    assert contents(base) == before
    other = {name: tensor + 1 for name, tensor in hub.read_weights(tiny).items()}
    safetensors.numpy.save_file(other, base / hub.WEIGHTS)
    assert "other weights" in imagechat("convert", model, tmp_path / "out", "--to=peft", status=2)


def test_mistakes_are_named(imagechat, tuned, tmp_path):
    model, out = tuned()[0], tmp_path / "out"
    for arguments, message in [
        ((model, out), "give --to"),
        ((model, out, "--to=gguf"), "peft or transformers"),
        ((model, out, "--to=peft", "--styles=a"), "--styles is for importing"),
        ((model, model / "model.json", "--to=peft"), "is a file"),
        ((model, "gs://bucket/out", "--to=peft"), "URL"),
        (("starter:retrieval", out, "--to=peft"), "is a retrieval model"),
    ]:
        assert message in imagechat("convert", *arguments, status=2)
    assert not out.exists()
