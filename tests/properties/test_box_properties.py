"""Box geometry against counting cells on a grid, on seeded random boxes."""

import itertools

import numpy as np
import pytest

from imagechat_jax.metrics import boxes

GRID = 12


def random_boxes(seed, count=60):
    """Their corners lie on the grid, and none is empty."""
    rng = np.random.default_rng(seed)
    sides = np.sort([rng.choice(GRID + 1, 2, replace=False) for _ in range(2 * count)])
    return sides.reshape(count, 2, 2).transpose(0, 2, 1).reshape(count, 4) / GRID


def mask(box):
    x0, y0, x1, y1 = np.round(box * GRID).astype(int)
    cells = np.zeros((GRID, GRID), bool)
    cells[y0:y1, x0:x1] = True
    return cells


def test_areas_and_overlaps_equal_counts_of_cells():
    for first, second in itertools.pairwise(random_boxes(0, 200)):
        a, b = mask(first), mask(second)
        assert boxes.area(first) == pytest.approx(a.mean())
        assert boxes.shared_area(first, second) == pytest.approx((a & b).mean())
        assert boxes.iou(first, second) == pytest.approx((a & b).sum() / (a | b).sum())


def test_coverage_is_the_best_boxs_share_of_each_cell():
    for group in random_boxes(1).reshape(-1, 3, 4):
        shares = [mask(box).reshape(4, 3, 4, 3).mean(axis=(1, 3)) for box in group]
        np.testing.assert_allclose(boxes.coverage(group, 4), np.max(shares, axis=0), atol=1e-9)


@pytest.mark.parametrize("overlap", [0.0, 0.3, 0.7])
def test_suppression_drops_just_the_boxes_that_a_better_kept_one_overlaps(overlap):
    found, scores = random_boxes(2), np.random.default_rng(2).random(60)
    kept = boxes.suppress(found, scores, overlap, 60)
    assert (np.diff(scores[kept]) < 0).all()
    for row, box in enumerate(found):
        better = found[kept[scores[kept] > scores[row]]]
        assert (row in kept) == (boxes.iou(better, box) <= overlap).all()
    np.testing.assert_array_equal(boxes.suppress(found, scores, overlap, 2), kept[:2])


def test_a_grown_box_holds_the_old_one_and_stays_in_the_photo():
    for box, share in zip(random_boxes(3), np.linspace(0, 2, 60), strict=True):
        grown = boxes.grow(box, share)
        assert boxes.shared_area(grown, box) == pytest.approx(boxes.area(box))
        assert grown.min() >= 0 and grown.max() <= 1
        assert boxes.area(grown) <= boxes.area(box) * (1 + 2 * share) ** 2 + 1e-9


def test_placing_boxes_in_a_frame_keeps_their_overlap():
    for first, second, frame in random_boxes(4).reshape(-1, 3, 4):
        placed = boxes.within(first, frame), boxes.within(second, frame)
        assert boxes.iou(*placed) == pytest.approx(boxes.iou(first, second))
        assert boxes.shared_area(placed[0], frame) == pytest.approx(boxes.area(placed[0]))
        np.testing.assert_allclose(boxes.within(boxes.WHOLE, frame), frame)


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (640, 480), (30_000, 2), (5774, 8660)])
def test_a_box_in_pixels_is_never_empty_and_fits_the_photo(size):
    for box in [*random_boxes(5), np.zeros(4), np.ones(4)]:
        x0, y0, x1, y1 = pixels = boxes.to_pixels(box, size)
        assert 0 <= x0 < x1 <= size[0] and 0 <= y0 < y1 <= size[1]
        np.testing.assert_allclose(pixels, box * np.tile(size, 2), atol=1.5)


def test_the_box_around_a_flat_peak_is_that_peak():
    for box in random_boxes(6, 20):
        found = boxes.around_peak(mask(box).astype(float), 0.5)
        np.testing.assert_allclose(found, box, atol=0.3 / GRID)
