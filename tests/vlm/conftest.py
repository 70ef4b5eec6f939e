import functools
import runpy
import types
from pathlib import Path

import jax
import numpy as np
import pytest

from imagechat_jax.pretrained import smolvlm, smolvlm_files, smolvlm_tiny
from imagechat_jax.systems.vlm.engine import Engine


@pytest.fixture(scope="session")
def recorded():
    """The inputs of oracle.npz."""
    script = Path(__file__).with_name("record_oracle.py")
    return types.SimpleNamespace(**runpy.run_path(str(script)))


@pytest.fixture(scope="session")
def tiny(cache):
    return smolvlm_tiny.folder()


@pytest.fixture(scope="session")
def engine(tiny):
    return Engine(tiny, "float32")


@pytest.fixture(scope="session")
def base(tiny, engine):
    """The decoder's parameters."""
    return {"decoder": smolvlm_files.read_params(tiny, engine.config, "decoder")}


@pytest.fixture(scope="session")
def seen(engine, recorded):
    return [engine.see(recorded.photo(name)) for name in recorded.SIZES]


@pytest.fixture(scope="session")
def end_to_end(engine):
    """Lays out each row's conversations in the plainest way, with nothing shared."""

    def lay_out(rows, length, tiles):
        ids, ends, positions = np.zeros((3, len(rows), length), np.int32)
        is_target, config = np.zeros(ids.shape, bool), engine.config
        shape = (len(rows), tiles * config.tokens_per_tile, config.decoder.hidden_size)
        tokens = np.zeros(shape, np.float32)
        for row, talks in enumerate(rows):
            end = filled = 0
            for talk in talks:
                place = (row, slice(end, end := end + len(talk.ids)))
                ids[place], is_target[place] = talk.ids, talk.is_target
                ends[place], positions[place] = end, np.arange(len(talk.ids))
                for photo in talk.photos:
                    tokens[row, filled : (filled := filled + len(photo.tokens))] = photo.tokens
        return smolvlm.Rows(ids, ends, positions, is_target, tokens)

    return lay_out


@pytest.fixture(scope="session")
def uncached(engine, base, end_to_end):
    """Returns the logits [1 + len(more), V] after a prompt and each further token, read whole."""

    @functools.partial(jax.jit, static_argnums=0)
    def apply(lora, params, rows):
        return smolvlm.SmolVLM(engine.config, lora).apply({"params": params}, rows, method="logits")

    def logits(prompt, more=(), params=base, lora=None):
        rows = end_to_end([[prompt]], length=256, tiles=16)
        start, stop = len(prompt.ids), len(prompt.ids) + len(more)
        rows.ids[0, start:stop], rows.ends[0, :stop] = more, stop
        rows.positions[0, start:stop] = range(start, stop)
        return np.asarray(apply(lora, params, rows))[0, start - 1 : stop]

    return logits
