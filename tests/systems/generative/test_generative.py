import copy
import csv
import json
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from imagechat_jax.core import sharding
from imagechat_jax.errors import UserError
from imagechat_jax.text.vocabulary import NEWLINE, PAD, START, UNKNOWN
from imagechat_jax.training import evaluation
from imagechat_jax.training.model_folder import ModelFolder
from imagechat_jax.training.task import EvalOptions


@pytest.fixture(scope="module")
def part(generator):
    return ModelFolder(generator).only_part()


@pytest.fixture(scope="module")
def judge(retriever):
    return ModelFolder(retriever).only_part()


@pytest.fixture(scope="module")
def turns(part):
    return part.task.turns("test", part.task.config.data)


def evaluate(part, source="", **request):
    data = copy.deepcopy(part.task.config.data)
    data.source = str(source) or data.source
    return evaluation.score(part, "test", data, EvalOptions(**request))


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_smoke_model_beats_a_constant_reply_and_uses_its_photo(part, judge):
    scores = evaluate(part, judge=judge)
    constant, true = (scores["baselines"][name] for name in ("constant reply", "true replies"))
    assert scores["examples"] == 120 and list(scores["turns"]) == ["1", "2", "3"]
    assert scores["f1"] > constant["f1"]
    assert min(scores["relevance"], true["relevance"]) > 10 > constant["relevance"]
    assert min(scores["style"], true["style"]) > 65 > constant["style"]
    assert 1 < scores["ppl"] < evaluate(part, shuffle="photo")["ppl"]


@pytest.mark.parametrize("pre_norm", [True, False])
def test_cached_and_uncached_logits_agree(untrained, pre_norm):
    changes = {"model.encoder.pre_norm": pre_norm, "model.decoder_layers": 2, "train.pack": False}
    task, variables = untrained("generative", {**changes, "model.copy": pre_norm})
    examples = task.examples("valid", task.config.data)
    batch = examples.host_batch(np.arange(4), 4, sharding.make_mesh())
    batch["has_photo"][1] = False
    rows, length = batch["target"].shape
    previous = np.pad(batch["target"][:, :-1], ((0, 0), (1, 0)), constant_values=START)

    @jax.jit
    def both(variables, batch):
        context = task.apply(variables, batch, jnp.ones(rows, bool), method="encode")

        def step(caches, inputs):
            return task.apply(variables, context, caches, *inputs, method="step")[::-1]

        caches = jax.tree.map(lambda x: x[:, None], task.module.empty_caches(rows, length))
        _, cached = jax.lax.scan(step, caches, (previous.T[..., None], np.arange(length)))
        return cached[:, :, 0].swapaxes(0, 1), task.apply(variables, batch)[0]

    cached, uncached = np.array(both(variables, batch))[:, batch["target"] != PAD]
    np.testing.assert_allclose(cached, uncached, atol=1e-4)


@pytest.mark.parametrize(("ranked", "size"), [(False, 64), (True, 16)], ids=["beam", "samples"])
def test_a_reply_ignores_its_batch_and_new_inputs_compile_nothing(part, turns, ranked, size):
    def generate(rows):
        search = part.task.search(ranked=ranked)
        return part.task.generate(part.variables, turns.take(np.array(rows)), search)

    first = generate(range(size))
    with jax.no_tracing(True):
        second = generate([*range(119, 119 - size + 6, -1), 2, 1, 0])
    assert second[-3:] == first[2::-1]
    assert len({replies[0] for replies in first}) > size / 2


def test_a_search_finds_the_same_replies_with_packed_sources(part, turns):
    def generate(pack):
        config = copy.deepcopy(part.task.config)
        config.text.history_tokens, config.train.pack = 128, pack
        task, some = type(part.task)(config, part.task.metadata), turns.take(np.arange(30))
        examples = task.examples_for(some, replies=False)
        assert bool(task._packed_for_search(examples).packings) == pack
        return task.generate(part.variables, some, task.search({"guidance": 0.5}))

    assert generate(True) == generate(False)


@pytest.mark.parametrize(
    ("stored", "changes", "ranked", "warns"),
    [
        ({"top_k": 5}, {}, False, True),
        ({"top_k": 5}, {"top_k": 0}, False, False),
        ({}, {"method": "sample", "top_p": 0.9}, False, False),
        ({}, {"method": "beam"}, True, False),
    ],
)
def test_a_sampling_option_without_sampling_warns(part, caplog, stored, changes, ranked, warns):
    config = copy.deepcopy(part.task.config)
    config.decoding.update(stored)
    type(part.task)(config, part.task.metadata).search(changes, ranked)
    assert ("shape samples alone" in caplog.text) == warns


def test_asking_for_a_sampling_option_without_sampling_is_refused(part):
    with pytest.raises(UserError, match="method to sample"):
        part.task.search({"top_p": 0.9})


def test_markers_are_never_written(part, turns):
    bias = np.array(part.variables["params"]["word_bias"])
    bias[[PAD, UNKNOWN, NEWLINE]] += 30
    tempted = {**part.variables, "params": {**part.variables["params"], "word_bias": bias}}
    search = part.task.search()
    # Decoding would hide a marker, so a reply of markers would come out short.
    for replies in part.task.generate(tempted, turns, search):
        assert len(part.task.vocabulary.tokenizer(replies[0])) >= search.options.min_length > 0


def test_a_ranker_picks_the_sample_that_it_scores_highest(part, judge, retriever, turns, tmp_path):
    ranker = ModelFolder(retriever)
    evaluate(part, ranker=ranker, limit=16, predictions=str(tmp_path / "replies.jsonl"))
    picked = [row["reply"] for row in read_lines(tmp_path / "replies.jsonl")]
    chosen = turns.take(EvalOptions(limit=16).sample(120))
    samples = part.task.generate(part.variables, chosen, part.task.search(ranked=True))
    contexts = judge.task.context_vectors(judge.variables, chosen)
    texts = [*(text for options in samples for text in options), ""]
    vectors = dict(zip(texts, judge.task.reply_vectors(judge.variables, texts), strict=True))
    for reply, options, context in zip(picked, samples, contexts, strict=True):
        assert reply == max(options, key=lambda text: vectors[text] @ context)
    assert picked != [options[0] for options in samples]


def test_a_ranker_cannot_judge_even_under_another_name(generator, retriever, imagechat, tmp_path):
    twin = shutil.copytree(retriever, tmp_path / "copy")
    flags = [f"--model={generator}", f"--ranker={retriever}", f"--judge={twin}"]
    assert "cannot judge" in imagechat("evaluate", *flags, status=2)


def test_igc_is_scored_zero_shot_with_missing_photos_counted(part, own_data, tmp_path):
    folder, context, question = own_data(), "Look at my new kitchen", "Why, is it red?"

    def scores(other_responses):
        with (folder / "IGC_crowd_test.csv").open("w", newline="") as file:
            table = csv.writer(file)
            table.writerow(["id", "url", "context", "question", "response", "multiref_responses"])
            for n, others in enumerate(other_responses):
                table.writerow([f"test_{n + 2:03}", "", context, question, "Zzz zzz", others])
        return evaluate(part, folder, predictions=str(tmp_path / "replies.jsonl"))

    unrelated = scores([""] * 40)
    assert (unrelated["examples"], unrelated["missing_images"]) == (40, 2)
    rows = read_lines(tmp_path / "replies.jsonl")
    assert rows[0]["history"] == [context, question] and rows[0]["style"] is None
    matching = scores([f"Zzz***{row['reply']}" for row in rows])
    names = [name for name in matching if "bleu" in name]
    assert names and all(unrelated[name] < 1 and matching[name] > 90 for name in names)
