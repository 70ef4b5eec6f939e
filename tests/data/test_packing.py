import numpy as np
import pytest

from imagechat_jax.data.packing import Packing


@pytest.mark.parametrize("seed", range(30))
def test_each_token_gets_one_slot_and_an_example_keeps_to_one_row(seed):
    random = np.random.RandomState(seed)
    widths = {"source": random.randint(1, 40), "target": random.randint(1, 20)}
    lengths = {
        name: (random.rand(200) ** random.choice([0, 1, 8]) * width).astype(int)
        for name, width in widths.items()
    }
    # Every third batch is the longest examples, which overflow the usual number of rows.
    order = random.permutation(200) if seed % 3 else np.argsort(-lengths["source"])
    examples = order[: random.randint(1, 65)]
    gather_indices = Packing(lengths, widths).gather_indices(examples, 64)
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
        packing.gather_indices(random.permutation(5000)[:500], 500)["text_indices"]
        for _ in range(20)
    ]
    assert len({gather_indices.shape for gather_indices in batches}) == 1
    assert (np.array(batches) >= 0).mean() > 0.85
