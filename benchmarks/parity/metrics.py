"""Compares the metrics with ParlAI's and pycocoevalcap's, and exits with 1 on a difference.

Run it where parlai, py-rouge and pycocoevalcap are installed. JAX is not needed:

    PYTHONPATH=. python benchmarks/parity/metrics.py [--dialogues valid.json] [--captions FILE]

Seeded texts must agree to rounding. The two options measure, on real text, the parts that are
known to be approximate: ROUGE's irregular words, and the caption tokeniser (which needs Java).
"""

import argparse
import collections
import functools
import json
import operator
import random
import sys
import types
from pathlib import Path

import nltk
import numpy as np
from parlai.agents.ir_baseline import ir_baseline
from parlai.core import metrics as parlai
from parlai.core.dict import DictionaryAgent
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from imagechat_jax.metrics import captions, replies, stems, word_overlap

PIECES = [
    *("a", "An", "the", "I'm", "dog", "Dogs", "is", "so", "cute", "walking", "walked", "children"),
    *(
        "child",
        "were",
        "gonna",
        "cannot",
        "café",
        "the’s",
        "3.5",
        "well-lit",
        "x_y",
        "!",
        ",",
        "\n",
    ),
]


def seeded_texts(items=1000):
    rng = random.Random(0)

    def near(words):
        return " ".join(rng.choice(PIECES) if rng.random() < 0.3 else word for word in words)

    guesses, references = [], []
    for _ in range(items):
        words = rng.choices(PIECES, k=rng.choices([0, 1, 3, 8, 15, 200], [1, 2, 5, 20, 20, 1])[0])
        guesses.append(near(words))
        references.append([near(words[rng.randrange(3) :]) for _ in range(rng.randint(1, 4))])
    return guesses, references


def parlai_rouge(guess, references):
    return parlai.RougeMetric.compute_many(guess, references)[2]


def compare_replies(guesses, references):
    for ours, theirs in [
        (replies.f1, parlai.F1Metric.compute),
        (replies.sentence_bleu4, parlai.BleuMetric.compute),
        (replies.rouge_l_recall, parlai_rouge),
    ]:
        expected = [100 * score.value() for score in map(theirs, guesses, references)]
        yield ours.__name__, list(map(ours, guesses, references)), expected
    for n in (1, 2):
        parts = (parlai.InterDistinctMetric.compute(text, n) for text in guesses)
        expected = 100 * functools.reduce(operator.add, parts).value()
        yield f"distinct{n}", replies.distinct(guesses, n), expected
    forms = list(stems.IRREGULAR)
    expected = [100 * parlai_rouge(form, [stems.IRREGULAR[form]]).value() for form in forms]
    found = [replies.rouge_l_recall(form, [stems.IRREGULAR[form]]) for form in forms]
    yield "irregular words", found, expected


def compare_overlap(queries, candidates):
    seen = collections.Counter(DictionaryAgent.re_tokenize(" ".join(candidates).lower()))
    for name, counts in [("overlap", collections.Counter(unused=1)), ("weighted overlap", seen)]:
        words = types.SimpleNamespace(tokenize=DictionaryAgent.re_tokenize, freq=counts)
        agent = types.SimpleNamespace(dictionary=words)
        expected = []
        for query in queries:
            asked = ir_baseline.IrBaselineAgent.build_query_representation(agent, query)
            expected.append([ir_baseline.score_match(asked, c, 0.5, words) for c in candidates])
        yield name, [word_overlap.overlap_scores(q, candidates, counts) for q in queries], expected


def coco_scores(guesses, references):
    """BLEU-1 to BLEU-4, and each item's CIDEr-D, of texts that are already tokenised."""
    texts = dict(enumerate(references)), {item: [text] for item, text in enumerate(guesses)}
    bleu = Bleu(4).compute_score(*texts, verbose=0)[0]
    return 100 * np.array(bleu), 100 * Cider().compute_score(*texts)[1]


def compare_captions(guesses, references):
    bleu, cider = coco_scores(guesses, references)
    tokens = [text.split() for text in guesses], [[t.split() for t in g] for g in references]
    yield "caption bleu", captions.bleu(*tokens), bleu
    yield "cider_d", captions.cider_d_by_item(*tokens), cider


def measure_rouge(path):
    """Scores each dialogue's turn against the next."""
    dialogues = [[text for _, text in item["dialog"]] for item in json.loads(path.read_bytes())]
    pairs = [(turns[i], [turns[i + 1]]) for turns in dialogues for i in range(len(turns) - 1)]
    ours = np.array([replies.rouge_l_recall(*pair) for pair in pairs])
    theirs = np.array([100 * parlai_rouge(*pair).value() for pair in pairs])
    print(f"ROUGE-L on {len(pairs)} pairs: {ours.mean():.3f}, py-rouge {theirs.mean():.3f}")
    print(f"  {np.count_nonzero(~np.isclose(ours, theirs))} pairs differ")


def measure_tokeniser(path):
    """Scores each photo's first caption against its others."""
    photos = collections.defaultdict(list)
    for annotation in json.loads(path.read_bytes())["annotations"]:
        photos[annotation["image_id"]].append(annotation)
    raw = [[annotation["caption"] for annotation in group] for group in photos.values()]
    split = list(PTBTokenizer().tokenize(photos).values())
    bleu, cider = coco_scores([group[0] for group in split], [group[1:] for group in split])
    ours = captions.summary([group[0] for group in raw], [group[1:] for group in raw])
    print(f"Captions of {len(raw)} photos")
    for (name, score), theirs in zip(ours.items(), [*bleu, cider.mean()], strict=True):
        print(f"  {name}: {score:.3f}, coco-caption {theirs:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dialogues", type=Path, help="an Image-Chat split, as a JSON array")
    parser.add_argument("--captions", type=Path, help="a COCO captions file")
    arguments = parser.parse_args()
    # Normalised text has no sentences to split, and splitting them needs a download.
    nltk.word_tokenize = functools.partial(nltk.word_tokenize, preserve_line=True)

    guesses, references = seeded_texts()
    failed = False
    for name, ours, theirs in [
        *compare_replies(guesses, references),
        *compare_overlap(guesses[:50], guesses[50:150]),
        *compare_captions(guesses, references),
    ]:
        same = np.allclose(ours, theirs, rtol=1e-9, atol=1e-12)
        gap = np.abs(np.subtract(ours, theirs)).max()
        print(f"{name:18} {'same' if same else 'DIFFERENT':10} {np.mean(theirs):8.3f} {gap:.1e}")
        failed |= not same
    if arguments.dialogues:
        measure_rouge(arguments.dialogues)
    if arguments.captions:
        measure_tokeniser(arguments.captions)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
