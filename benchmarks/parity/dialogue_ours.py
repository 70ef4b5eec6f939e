"""ParlAI's random checkpoints through `convert`, scored from raw text."""

import json

import jax
import numpy as np
from command import imagechat
from dialogue_inputs import DIALOGUES

from imagechat_jax.core import configs
from imagechat_jax.data import corpus as corpora
from imagechat_jax.data.dialogues import Dialogue
from imagechat_jax.nn import losses
from imagechat_jax.training.dialogue_task import Photos, Turns
from imagechat_jax.training.model_folder import ModelFolder
from imagechat_jax.training.prediction import predict


def retrieval_scores(task, variables, turns):
    replies = task.reply_vectors(variables, turns.corpus.replies())
    return task.context_vectors(variables, turns) @ replies.T


def token_losses(task, variables, turns):
    def by_place(variables, batch):
        """Undoes the packing, to give [B, T]."""
        logits, target = task.apply(variables, batch)
        places = jax.nn.one_hot(target.positions, batch["target"].shape[1])
        each = losses.token_losses(logits, target.ids)
        return target.sum_by_text(places * each[..., None], len(batch["mask"]))

    found = []
    for seen in (turns, turns.without_photos()):
        examples = task.examples_for(seen)
        is_real = examples.columns["target"][np.arange(len(examples))] > 0
        found.append(predict(by_place, variables, examples)[is_real])
    return np.concatenate(found)


def compare(folder, photo):
    dialogues = [Dialogue(str(n), *zip(*turns, strict=True)) for n, turns in enumerate(DIALOGUES)]
    photos = Photos(np.load(folder / "photos.npy"), np.ones(len(dialogues), bool))
    turns = Turns(corpora.from_dialogues(dialogues, history_turns=2), photos)
    outputs = json.loads((folder / "outputs.json").read_text())
    for number, (name, theirs) in enumerate(outputs.items()):
        model = folder / f"converted{number}"
        imagechat("convert", folder / f"model{number}", model, f"--styles={folder}/styles.txt")
        task, variables, *_ = ModelFolder(model).only_part()
        if name.endswith(":paper"):  # The preset itself must be ParlAI's model.
            task = type(task)(configs.load(name), task.metadata)
        if task.config.task == "retrieval":
            yield f"{name}: scores", retrieval_scores(task, variables, turns), theirs
        else:
            yield f"{name}: token losses", token_losses(task, variables, turns), theirs
