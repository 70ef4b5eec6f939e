"""Weights go to the devices once, and a photo is encoded once for all that is said about it."""

import collections
import types

import jax
import numpy as np
import pytest

import imagechat_jax
from imagechat_jax import registry
from imagechat_jax.core import sharding
from imagechat_jax.pretrained import encoders


@pytest.fixture
def counts(monkeypatch):
    """Counts the arrays that are placed, and an encoder's passes over each photo or crop."""
    counts = types.SimpleNamespace(arrays=0, passes=collections.Counter())
    run, place = encoders.run, sharding.to_devices

    class CountedRun:
        lower, eval_shape = run.lower, run.eval_shape

        def __call__(self, module, variables, inputs):
            counts.passes.update(row.tobytes() for row in inputs if row.dtype == np.uint8)
            return run(module, variables, inputs)

    def counted_place(tree, shardings):
        counts.arrays += len(jax.tree.leaves(tree))
        return place(tree, shardings)

    monkeypatch.setattr(encoders, "run", CountedRun())
    monkeypatch.setattr(encoders, "_recent", collections.OrderedDict())
    monkeypatch.setattr(sharding, "to_devices", counted_place)
    return counts


def _arrays(model):
    parts = map(model.part, model.part_names)
    return sum(len(jax.tree.leaves(part.variables)) for part in parts)


@pytest.mark.parametrize("name", ["retriever", "generator", "colours"])
def test_chatting(name, examples, red_photo, request):
    folder = request.getfixturevalue(name)
    registry.load(str(examples / "colour_task.py"))
    counts = request.getfixturevalue("counts")
    model, history = imagechat_jax.load_model(folder), []
    bot = imagechat_jax.Chatbot(model)
    for said in ("Hello.", "What colour is it?", "Why?"):
        history += [bot.reply(red_photo, None, history).text, said]
    assert counts.arrays == _arrays(model)
    assert list(counts.passes.values()) == ([] if name == "colours" else [1])


def test_asking_narrating_and_remembering(narrative_model, scenes, counts):
    model, photo = imagechat_jax.load_model(narrative_model), min((scenes / "images").iterdir())
    narrator = imagechat_jax.Narrator(model)
    asked = narrator.question(photo)
    narrator.narrate(photo, asked.text, asked.choices[0])
    profile = narrator.remember(imagechat_jax.Profile(), photo, asked.text, asked.choices[0])
    narrator.narrate(photo, profile=profile)
    narrator.ask(photo, asked.text)
    assert set(counts.passes.values()) == {1}
    assert _arrays(model) == counts.arrays
