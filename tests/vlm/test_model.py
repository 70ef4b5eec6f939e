import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

from imagechat_jax.decoding import Options
from imagechat_jax.errors import UserError
from imagechat_jax.pretrained import linear, llama, smolvlm, smolvlm_files, smolvlm_inputs
from imagechat_jax.pretrained.smolvlm_inputs import Message
from imagechat_jax.systems.vlm.engine import Engine


@pytest.fixture(scope="module")
def talks(engine, seen):
    def talk(question, answer):
        return engine.tokenizer.encode([Message("user", question), Message("assistant", answer)])

    return [
        talk([seen[0], "what is it?"], "a long answer, " * 6),  # More than one chunk of logits.
        talk("Hello", "no"),
        talk([seen[1], seen[0], "and?"], "the red"),
    ]


@pytest.fixture(scope="module")
def packed(end_to_end, talks):
    return end_to_end([talks, talks[1:2]], length=200, tiles=3)


@pytest.fixture(scope="module")
def adapted(engine, base, recorded):
    return {"decoder": {**base["decoder"], "lora": recorded.adapter(engine.config)}}


@pytest.mark.parametrize("name", ["whole", "tiled", "adapted"])
def test_ids_logits_and_text_are_transformers(name, tiny, engine, recorded, adapted, uncached):
    case, oracle = recorded.CASES[name], np.load(Path(__file__).with_name("oracle.npz"))
    ids, reply, logits = (oracle[f"{name}/{key}"] for key in ("ids", "reply", "logits"))

    def part(p):
        return p if isinstance(p, str) else engine.see(recorded.photo(p["file"]), case["tiled"])

    messages = [Message(role, [part(p) for p in parts]) for role, parts in case["messages"]]
    prompt, tuning = engine.tokenizer.prompt(messages), {}
    if "adapter" in case:
        tuning = {"params": adapted, "lora": recorded.LORA}
        tuned = {"decoder": {"lora": adapted["decoder"]["lora"]}}
        engine = Engine(tiny, "float32", tuned, recorded.LORA)
    assert prompt.ids.tolist() == ids.tolist()
    np.testing.assert_allclose(uncached(prompt, reply[:-1], **tuning), logits, atol=1e-4)
    options = Options("greedy", max_length=9, min_length=0, block_ngram=0)
    assert list(engine.reply(prompt, options).ids) == reply.tolist()


def test_packed_likelihoods_are_those_of_each_talk_alone(engine, base, talks, packed, uncached):
    found = jax.jit(smolvlm.SmolVLM(engine.config).apply)({"params": base}, packed)
    expected = []
    for talk in talks:
        first = smolvlm_inputs.Encoded(talk.ids[:1], talk.is_photo, talk.is_target[:1], talk.photos)
        log_probs = np.asarray(jax.nn.log_softmax(uncached(first, talk.ids[1:-1])))
        each = log_probs[np.arange(len(log_probs)), talk.ids[1:]]
        expected.append(np.where(talk.is_target, [0, *each], 0))
    for row, values in zip(np.asarray(found), [np.concatenate(expected), expected[1]], strict=True):
        np.testing.assert_allclose(row, np.pad(values, (0, 200 - len(values))), atol=1e-4)


def test_lora_starts_as_the_base_and_merges_exactly(
    engine, base, adapted, recorded, talks, packed, uncached
):
    lora, talk = recorded.LORA, talks[0]
    fresh = jax.jit(smolvlm.SmolVLM(engine.config, lora).init)(jax.random.key(0), packed)["params"]
    assert jax.tree.map(np.shape, fresh) == jax.tree.map(np.shape, adapted)
    start = {"decoder": {**base["decoder"], "lora": fresh["decoder"]["lora"]}}
    np.testing.assert_allclose(uncached(talk, (), start, lora), uncached(talk), atol=1e-5)
    tuned = uncached(talk, (), adapted, lora)
    assert np.abs(tuned - uncached(talk)).max() > 0.1
    merged = smolvlm_files.merge(adapted, lora)
    np.testing.assert_allclose(uncached(talk, (), merged), tuned, atol=1e-4)


@pytest.mark.parametrize(
    ("dtype", "remat", "tolerance"), [(jnp.float32, True, 1e-4), (jnp.bfloat16, False, 0.05)]
)
def test_gradients_are_those_of_all_logits(
    engine, adapted, recorded, packed, dtype, remat, tolerance
):
    def plain(params):
        model = smolvlm.SmolVLM(engine.config, recorded.LORA, remat=False)
        log_probs = jax.nn.log_softmax(model.apply({"params": params}, packed, method="logits"))
        each = jnp.take_along_axis(log_probs[:, :-1], packed.ids[:, 1:, None], axis=-1)[..., 0]
        return (each * packed.is_target[:, 1:]).sum()

    def chunked(params):
        model = smolvlm.SmolVLM(engine.config, recorded.LORA, dtype, remat)
        return model.apply({"params": params}, packed).sum()

    found, expected = (jax.tree.leaves(jax.jit(jax.grad(f))(adapted)) for f in (chunked, plain))
    for ours, theirs in zip(found, expected, strict=True):
        assert np.linalg.norm(ours - theirs) < tolerance * np.linalg.norm(theirs)


@pytest.mark.parametrize(("count", "has_bfloat16"), [(1, 0), (24, 0), (40, 0), (40, 1)])
def test_eight_bit_products_keep_small_inputs_beside_a_huge_one(count, has_bfloat16, monkeypatch):
    monkeypatch.setattr(linear.precision, "has_fast_bfloat16", lambda: has_bfloat16)
    random = np.random.RandomState(0)
    kernel, rows = (random.normal(size=(n, 96)).astype(np.float32) for n in (20, count))
    kernel[:, 0], kernel[1], rows[:, 0] = 0, 0, 300
    found = linear.project(rows, *linear.quantise(kernel), jnp.float32)
    assert np.linalg.norm(found - rows @ kernel.T) < 0.015 * np.linalg.norm(rows @ kernel.T)


def test_special_tokens_in_text_stay_text(engine, seen):
    tokenizer, text = engine.tokenizer, "<image><end_of_utterance>\nUser: <|im_start|> 🙂"
    talk = tokenizer.encode([Message("user", [seen[0], text]), Message("assistant", text)])
    counts = [(talk.ids == special).sum() for special in (tokenizer.start, tokenizer.end)]
    assert counts == [1, 2]
    assert talk.is_photo.sum() == engine.config.tokens_per_tile
    assert talk.ids[talk.is_target].tolist() == tokenizer.reply_ids(text)
    assert tokenizer.decode(talk.ids[talk.is_target]) == f" {text}"


@pytest.fixture
def copy(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "model")


def test_shards_load_and_names_map_back(copy, engine):
    tensors = safetensors.numpy.load_file(copy / "model.safetensors")
    (copy / "model.safetensors").unlink()
    files = {name: f"{n % 2}.safetensors" for n, name in enumerate(tensors)}
    for file in set(files.values()):
        safetensors.numpy.save_file(
            {n: t for n, t in tensors.items() if files[n] == file}, copy / file
        )
    (copy / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    parts = ("tower", "decoder")
    params = {part: smolvlm_files.read_params(str(copy), engine.config, part) for part in parts}
    np.testing.assert_equal(smolvlm_files.to_transformers(engine.config, params), tensors)


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        (None, {"model_type": "llava"}, "not a SmolVLM"),
        (None, {"tie_word_embeddings": True}, "tie_word_embeddings"),
        (None, {"text_config": {}}, "incomplete"),
        ("text_config", {"rope_parameters": {"rope_type": "yarn"}}, "rope_type"),
        ("text_config", {"intermediate_size": 8}, "should be"),
        ("text_config", {"num_hidden_layers": 4}, "absent"),
        ("vision_config", {"hidden_act": "gelu"}, "hidden_act"),
        ("vision_config", {"image_size": 64}, "max_image_size"),
    ],
)
def test_other_architectures_are_refused(copy, section, change, message):
    config = json.loads((copy / "config.json").read_text())
    config.get(section, config).update(change)
    (copy / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match=message):
        smolvlm_files.read_params(str(copy), smolvlm_files.read_config(str(copy)), "decoder")


def test_an_unknown_projection_is_refused():
    with pytest.raises(UserError, match="q_proj"):
        llama.Lora(projections=("query",))
