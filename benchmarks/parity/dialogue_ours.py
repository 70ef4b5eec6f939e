"""`retrieval:paper` and `generative:paper` with ParlAI's weights, from raw text."""

import json

import jax
import numpy as np
from dialogue_inputs import DIALOGUES, STYLES, TRAINING_TEXTS

from imagechat_jax import presets, tasks
from imagechat_jax.data import corpus as corpora
from imagechat_jax.data.dialogues import Dialogue
from imagechat_jax.models.hub import dense, norm
from imagechat_jax.tasks.dialogue import Photos, Turns
from imagechat_jax.tasks.examples import predict
from imagechat_jax.text.vocabulary import START, Tokenizer, Vocabulary


def attention(weights, name):
    names = {"query": "q", "key": "k", "value": "v", "out": "out"}
    return {ours: dense(weights, f"{name}.{theirs}_lin") for ours, theirs in names.items()}


def layer(weights, name):
    blocks = {"attention": "attention"}
    norms = ["after_attention", "after_feed_forward"]
    if name.startswith("decoder"):
        blocks = {"attention": "self_attention", "memory_attention": "encoder_attention"}
        norms.insert(1, "after_memory")
    return {
        **{ours: attention(weights, f"{name}.{theirs}") for ours, theirs in blocks.items()},
        **{ours: {"norm": norm(weights, f"{name}.norm{n}")} for n, ours in enumerate(norms, 1)},
        "up": dense(weights, f"{name}.ffn.lin1"),
        "down": dense(weights, f"{name}.ffn.lin2"),
    }


def stack(weights, name):
    return {f"layers_{n}": layer(weights, f"{name}.layers.{n}") for n in range(4)}


def retriever_variables(weights, rows):
    def encoder(name):
        return {"words": weights[f"{name}.embeddings.weight"][rows], "stack": stack(weights, name)}

    def statistics(name):
        return {"norm": {key: weights[f"{name}.0.running_{key}"] for key in ("mean", "var")}}

    style = dense(weights, "personality_encoder.2")
    params = {
        "reply_encoder": encoder("label_encoder"),
        "history_encoder": encoder("context_encoder"),
        "text_projection": dense(weights, "additional_layer.lin"),
        "photo_encoder": {
            "norm": norm(weights, "image_encoder.0"),
            "layer0": dense(weights, "image_encoder.2"),
            "layer1": dense(weights, "image_encoder.5"),
        },
        "style_encoder": {
            "norm": norm(weights, "personality_encoder.0"),
            "table": style["kernel"],
            "bias": style["bias"],
        },
    }
    batch_stats = {
        "photo_encoder": statistics("image_encoder"),
        "style_encoder": statistics("personality_encoder"),
    }
    return {"params": params, "batch_stats": batch_stats}


def generator_variables(weights, rows):
    params = {
        "words": weights["embeddings.weight"][rows],
        "encoder": stack(weights, "encoder"),
        "decoder": stack(weights, "decoder"),
        "photo_encoder": {"layer0": dense(weights, "encoder.image_encoder.0")},
    }
    return {"params": params}


def paper_task(name):
    config = presets.load(f"{name}:paper")
    tokenizer = Tokenizer(config.text.pattern, config.text.lowercase, config.text.prefix)
    assets = {
        "vocabulary": Vocabulary.build(tokenizer, TRAINING_TEXTS, always=STYLES).to_json(),
        "styles": STYLES,
        "trained_styles": range(len(STYLES)),
        "trained_on_photos": True,
    }
    return tasks.task_class(config.task)(config, assets)


def compare(folder, photo):
    theirs = np.load(folder / "outputs.npz")
    dialogues = [Dialogue(str(n), *zip(*turns, strict=True)) for n, turns in enumerate(DIALOGUES)]
    corpus = corpora.from_dialogues(dialogues, history_turns=2)
    turns = Turns(corpus, Photos(theirs["photos"], np.ones(len(dialogues), bool)))

    retrieval, generative = paper_task("retrieval"), paper_task("generative")
    their_ids = json.loads((folder / "words.json").read_text())
    np.testing.assert_equal(sorted(retrieval.vocabulary.words), sorted(their_ids))
    rows = [their_ids[word] for word in retrieval.vocabulary.words]

    variables = retriever_variables(np.load(folder / "retrieval.npz"), rows)
    replies = retrieval.reply_vectors(variables, corpus.replies())
    scores = retrieval.context_vectors(variables, turns) @ replies.T
    for turn in (1, 2, 3):
        chosen = corpus.turn == turn
        yield f"retrieval:paper scores, turn {turn}", scores[chosen], theirs["scores"][chosen]

    def logits(variables, batch):
        """Undoes the packing, to give logits [B, T, V] that are zero at padding."""
        packed, target = generative.apply(variables, batch)
        places = jax.nn.one_hot(target.positions, batch["target"].shape[1])
        return target.sum_by_text(places[..., None] * packed[:, :, None], len(batch["mask"]))

    variables = generator_variables(np.load(folder / "generative.npz"), rows)
    # Both give the start token a huge negative logit, which would swamp the scale.
    kept = np.delete(np.arange(len(rows)), START)
    for name, seen in {"with_photo": turns, "without_photo": turns.without_photos()}.items():
        examples = generative.examples_for(seen)
        is_real = examples.columns["target"][np.arange(len(corpus))] > 0
        ours = predict(logits, variables, examples)[is_real]
        label = f"generative:paper logits, {name.replace('_', ' a ')}"
        yield label, ours[:, kept], theirs[name][:, rows][:, kept]
