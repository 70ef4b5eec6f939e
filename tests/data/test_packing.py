import numpy as np
import pytest

from imagechat_jax.data import packing as packings
from imagechat_jax.data.packing import Packing


def indices_of(packing, examples, size):
    layout = packing.layout(examples, size)
    return layout.gather_indices(slice(0, layout.count))


@pytest.mark.parametrize("seed", range(30))
def test_each_token_gets_one_slot_and_an_example_keeps_to_one_row(seed):
    random = np.random.RandomState(seed)
    widths = {"source": random.randint(1, 40), "target": random.randint(1, 20)}
    size = 512 if seed % 2 else 64  # The two are packed in different ways.
    lengths = {
        name: (random.rand(3 * size) ** random.choice([0, 1, 8]) * width).astype(int)
        for name, width in widths.items()
    }
    # Every third batch is the longest examples, which overflow the usual number of rows.
    order = random.permutation(3 * size) if seed % 3 else np.argsort(-lengths["source"])
    examples = order[: random.randint(1, size + 1)]
    gather_indices = indices_of(Packing(lengths, widths), examples, size)
    homes = {}
    for name, width in widths.items():
        packed = gather_indices[f"{name}_indices"]
        is_token = np.arange(width) < lengths[name][examples, None]
        assert sorted(packed[packed >= 0]) == np.flatnonzero(is_token).tolist()
        for row, place in zip(*np.nonzero(packed >= 0), strict=True):
            assert homes.setdefault(packed[row, place] // width, row) == row


def test_random_batches_share_one_shape_that_is_mostly_tokens():
    random = np.random.RandomState(0)
    packing = Packing({"text": random.poisson(12, 5000)}, {"text": 64})
    batches = [
        indices_of(packing, random.permutation(5000)[:500], 500)["text_indices"] for _ in range(20)
    ]
    assert len({gather_indices.shape for gather_indices in batches}) == 1
    assert (np.array(batches) >= 0).mean() > 0.85


@pytest.mark.parametrize("seed", range(5))
def test_rounds_put_one_column_where_single_steps_do(seed):
    lengths = np.random.RandomState(seed).gamma(2, 6, (500, 1)).astype(int).clip(0, 64)
    full = -(-lengths.sum() // 64)
    for count in (full - 1, full, full + 10):
        singly = packings._fit_singly(lengths, np.array([64]), count)
        np.testing.assert_equal(packings._fit_in_rounds(lengths, np.array([64]), count), singly)
        assert count == full or (singly is None) == (count < full)


@pytest.mark.parametrize("devices", [16, 32, 128])
def test_32_examples_a_device_pack_into_rows_that_divide_among_them(devices):
    random, size = np.random.RandomState(0), 32 * devices
    lengths = {name: random.gamma(3, 4, 20_000).astype(int).clip(1, 64) for name in "ab"}
    packing = Packing(lengths, {"a": 64, "b": 64})
    batches = [indices_of(packing, random.permutation(20_000)[:size], size) for _ in range(5)]
    indices = np.array([list(batch.values()) for batch in batches])
    assert indices.shape[2] % devices == 0 and (indices >= 0).mean() > 0.85
