"""Converts the models that ParlAI trained, and tests them on its data folder as it is."""

import json
import random
import shutil

import numpy as np
from command import imagechat
from PIL import Image

from imagechat_jax.core.sections import changed
from imagechat_jax.data import synthetic
from imagechat_jax.pretrained import image_modes
from imagechat_jax.training.model_folder import ModelFolder

SIZES = {"train": 160, "valid": 10, "test": 40}
SEARCHES = {
    "beam": [],
    "wide beam": [
        "--decoding.width=5",
        "--decoding.min_length=18",
        "--decoding.block_context_ngram=3",
    ],
}


def prepare(folder):
    """Lays the synthetic scenes out as ParlAI's downloads would."""
    scenes, rng = synthetic.folder(), random.Random(0)
    for name in ("image_chat", "yfcc_images", "personality_captions"):
        (folder / name).mkdir()
    splits = {s: json.loads((scenes / f"{s}.json").read_text())[:n] for s, n in SIZES.items()}
    replies = sorted({text for record in splits["train"] for _, text in record["dialog"]})
    for split, records in splits.items():
        for record in records:
            with Image.open(scenes / "images" / f"{record['image_hash']}.png") as image:
                image.save(folder / "yfcc_images" / f"{record['image_hash']}.jpg")
            if split != "train":
                lists = ({text, *rng.sample(replies, 99)} for _, text in record["dialog"])
                record["candidates"] = [{"100": sorted(texts)} for texts in lists]
        (folder / "image_chat" / f"{split}.json").write_text(json.dumps(records))
    styles = sorted({style for record in splits["train"] for style, _ in record["dialog"]})
    classes = {"positive": styles, "neutral": [], "negative": []}
    (folder / "image_chat/personalities.json").write_text(json.dumps(classes))
    (folder / "personality_captions/personalities.txt").write_text("\n".join([*styles, ""]))


def scores_and_rankings(model, data, theirs):
    part = ModelFolder(model).only_part()
    task, variables = part.task, part.variables
    turns = task.turns("test", changed(task.config.data, {"source": str(data), "images": ""}))
    corpus, rows = turns.corpus, []
    vectors = dict(zip(corpus.texts, task.reply_vectors(variables, corpus.texts), strict=True))
    contexts = task.context_vectors(variables, turns)
    for context, photo, reply in zip(contexts, corpus.photo, corpus.replies(), strict=True):
        turn = theirs[f"{corpus.photos[photo]} {reply}"]
        scores = np.array([vectors[text] @ context for text in turn["candidates"]])
        best = [turn["candidates"][n] for n in np.argsort(-scores)[:10]]
        rows.append((scores, turn["scores"], best, turn["ranking"][:10]))
    return zip(*rows, strict=True)


def letters(text):
    """ParlAI puts a space between all tokens, and we restore spacing and capitals."""
    return "".join(text.casefold().split())


def compare(folder, photo):
    theirs, data = json.loads((folder / "outputs.json").read_text()), folder / "image_chat"
    cached, weights = folder / "yfcc_images/resnet18", folder / "weights"

    imagechat("convert", folder / "resnet18.pth", weights, "--image_mode=resnet18")
    imagechat(
        "convert", folder / "models/retrieval/model", folder / "sighted", f"--backbone={weights}"
    )
    ours, expected, *_ = scores_and_rankings(folder / "sighted", data, theirs["retrieval"]["turns"])
    yield "retrieval scores, from the photos' files", ours, expected

    # This also has `convert` check ParlAI's features against the weights.
    both = shutil.copytree(weights, folder / "both")
    imagechat("convert", cached, both)
    imagechat("convert", cached, folder / "features")
    count = len(image_modes.find(str(both)).table.photos)
    yield "cached features, all read", [count], [len(list(cached.iterdir()))]
    shutil.rmtree(folder / "yfcc_images")

    for name in ("retrieval", "generative"):
        imagechat(
            "convert",
            folder / "models" / name / "model",
            folder / name,
            f"--backbone={folder}/features",
        )
    report = theirs["retrieval"]
    ours, expected, best, their_best = scores_and_rankings(
        folder / "retrieval", data, report["turns"]
    )
    yield "retrieval scores, from cached features with no photos", ours, expected
    yield "the ten best candidates, in order", best, their_best
    found = imagechat("evaluate", f"--model={folder}/retrieval", f"--source={data}")
    for k in (1, 5):
        yield f"evaluate: R@{k} {found[f'r@{k}']:.1f}", found[f"r@{k}"], 100 * report[f"hits@{k}"]

    for name, flags in SEARCHES.items():
        report, file = theirs[name], folder / "replies.jsonl"
        found = imagechat(
            "evaluate",
            f"--model={folder}/generative",
            f"--source={data}",
            f"--predictions={file}",
            *flags,
        )
        rows = [json.loads(line) for line in file.read_text().splitlines()]
        ours = [letters(row["reply"]) for row in rows]
        expected = [
            letters(report["turns"][f"{r['image']} {r['true_reply']}"]["reply"]) for r in rows
        ]
        yield f"{name} outputs, {len(set(ours))} distinct", ours, expected
        yield f"evaluate, {name}: F1 {found['f1']:.1f}", found["f1"], 100 * report["f1"]
    yield f"evaluate: perplexity {found['ppl']:.2f}", found["ppl"], report["ppl"]
