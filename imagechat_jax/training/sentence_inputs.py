"""Feeding a dialogue's texts to a pretrained sentence encoder, frozen or tuned."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from imagechat_jax.data.corpus import Corpus
from imagechat_jax.data.examples import Column, Examples, Lookup
from imagechat_jax.data.packing import Packing
from imagechat_jax.nn.sentence_heads import Sentences
from imagechat_jax.pretrained import sentences
from imagechat_jax.training.task import Pretrained


class SentenceInputs:
    """Gives cached vectors when the encoder is frozen, and its token ids when it is tuned."""

    def __init__(self, config: ConfigDict, described: Mapping[str, Any]) -> None:
        self._config, self._described = config, described
        self._is_frozen = config.sentences.tuning == "frozen"
        self.width: int = described["width"]
        turns = range(config.text.history_turns if config.inputs.history else 0)
        self._turn_names = tuple(f"turn{n}_sentence" for n in turns)  # The latest is turn0.
        self._style_names = ("style_sentence",) if config.inputs.style else ()

    @functools.cached_property
    def encoder(self) -> sentences.SentenceEncoder:
        return sentences.reopen(self._described)

    def module(self) -> Sentences:
        network = None if self._is_frozen else self._tuned().module
        return Sentences(self._style_names + self._turn_names, network)

    def pretrained(self, path: str) -> dict[str, Pretrained]:
        """Returns the tuned network, if any, given where `module` lies in the model."""
        return {} if self._is_frozen else {f"{path}/network": self._tuned()}

    def _tuned(self) -> Pretrained:
        return Pretrained.of(*self.encoder.network, self._config.sentences)

    def contexts(self, corpus: Corpus, styles: Sequence[str]) -> Examples:
        columns = {name: self._lookup(styles, corpus.style) for name in self._style_names}
        if self._turn_names:
            padding = (0, 0), (len(self._turn_names), 0)
            said = self._lookup(corpus.texts, np.pad(corpus.history, padding, constant_values=-1))
            for n, name in enumerate(self._turn_names):
                columns[name] = Lookup(said.table, said.index[:, -1 - n])
        return self._packed(columns)

    def replies(self, texts: Sequence[str], index: np.ndarray) -> Examples:
        return self._packed({"reply_sentence": self._lookup(texts, index)})

    def _lookup(self, texts: Sequence[str], index: np.ndarray) -> Lookup:
        """Encodes only the texts that `index` names."""
        used = np.unique(index[index >= 0])
        wanted = [texts[n] for n in used]
        table: Column
        if not self._is_frozen:
            table = self.encoder.tokens(wanted or [""])
        elif wanted:
            table = self.encoder.encode(wanted)
        else:
            table = np.zeros((1, self.width), np.float32)
        return Lookup(table, np.where(index >= 0, np.searchsorted(used, index), -1))

    def _packed(self, columns: Mapping[str, Lookup]) -> Examples:
        if self._is_frozen or not (self._config.train.pack and self.encoder.can_pack):
            return Examples(columns)
        packings = []
        for name, column in columns.items():
            table = np.asarray(column.table)
            lengths = np.count_nonzero(table, axis=1)[column.index] * (column.index >= 0)
            packings.append(Packing({name: lengths}, {name: table.shape[1]}))
        return Examples(columns, packings if all(len(c) > 1 for c in columns.values()) else ())
