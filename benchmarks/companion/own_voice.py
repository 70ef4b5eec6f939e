"""Shows whether tuning gave a model a new voice, and whether it still answers questions.

    python benchmarks/companion/own_voice.py COCO BEFORE AFTER

For each model it prints openers in the style on valid photos, and its accuracy on their VQA
questions: from `ask`, and in that style after the opener.
"""

import argparse

from imagechat_jax import EvalOptions, load_model
from imagechat_jax.data.annotations.folder import AnnotatedFolder
from imagechat_jax.metrics import facts, vqa
from imagechat_jax.scoring.cases import Annotations
from imagechat_jax.scoring.subject import Subject


def report(model, cases, style):
    subject, asked, told = Subject(load_model(model), EvalOptions()), [], []
    print(f"\n{subject.name}")
    for case in cases:
        opener = subject.reply(case.photo, style, []).value
        print(f"{case.photo.name}: {opener}", flush=True)
        for question, answer in case.questions:
            reply = subject.reply(case.photo, style, [opener, question]).value
            told.append(facts.holds_answer(reply, answer))
            asked.append(bool(vqa.accuracy(subject.answer(case.photo, question).value, [answer])))
            print(f"  > {question} ({answer})\n  {reply}")
    subject.finish()
    print(f"Right of {len(asked)}: {sum(asked)} by `ask`, {sum(told)} in mid-conversation")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("coco")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--style", default="Nature documentary narrator")
    parser.add_argument("--photos", type=int, default=10)
    arguments = parser.parse_args()
    cases = Annotations(AnnotatedFolder(arguments.coco), "valid").cases(arguments.photos)
    for model in arguments.models:
        report(model, cases, arguments.style)
