"""Starting a run from another model's weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from flax import traverse_util

from imagechat_jax.errors import UserError
from imagechat_jax.text.vocabulary import NEWLINE, Vocabulary

_BY_WORD = ("words", "word_log_weights")


def transplant(target: Mapping[str, Any], source: Mapping[str, Any]) -> dict[str, Any]:
    """Copies the source's arrays over those of the same name. A table may have grown."""
    flat = traverse_util.flatten_dict(dict(target), sep="/")
    for name, value in traverse_util.flatten_dict(dict(source), sep="/").items():
        if name.startswith("frozen/"):
            continue
        old = flat.get(name)
        if old is not None and old.shape == value.shape:
            flat[name] = np.asarray(value)
        elif old is None or old.shape[1:] != value.shape[1:] or len(old) < len(value):
            found = "no such weights" if old is None else f"shape {old.shape}"
            raise UserError(
                f"config.init.model has {name} of shape {value.shape}, but this config has "
                f"{found}. Give both the same sizes, or use --config=finetune:MODEL."
            )
        else:
            flat[name] = np.concatenate([value, old[len(value) :]])
    return traverse_util.unflatten_dict(flat, sep="/")


def with_reply_encoder(target: Mapping[str, Any], words: Vocabulary, parent: Any) -> dict[str, Any]:
    """Returns a text encoder with the layers and word vectors of a parent's reply encoder."""
    if not hasattr(parent.task, "word_params"):
        raise UserError("config.init.weights=reply_encoder needs a pretrain or retrieval model.")
    source = dict(parent.task.word_params(parent.variables)["reply_encoder"])
    theirs = parent.task.vocabulary
    if words.tokenizer != theirs.tokenizer:
        raise UserError(
            f"config.init.model splits text as {theirs.tokenizer}, but this config as "
            f"{words.tokenizer}. Give both the same config.text."
        )
    shared = {n: theirs.ids[word] for word, n in words.ids.items() if word in theirs.ids}
    shared |= {n: n for n in range(NEWLINE)}
    for name in set(_BY_WORD) & source.keys() & target.keys():
        if source[name].shape[1:] == target[name].shape[1:]:
            table = np.array(target[name])
            table[list(shared)] = np.asarray(source[name])[list(shared.values())]
            source[name] = table
    return transplant(target, source)


def check_encoder(
    section: str, theirs: Mapping[str, Any] | None, ours: Mapping[str, Any] | None
) -> None:
    if theirs and ours and theirs["identity"] != ours["identity"]:
        raise UserError(
            f"config.init.model was trained on features of {theirs['name']}, and those of "
            f"{ours['name']} mean nothing to it. Set config.{section}.name to the former."
        )
