import numpy as np
import pytest

from seawall.learn.optimize import Choice, Linear, Log, decode, decode_masks

SPACE = {
    "dropout": Linear(0, 0.5),
    "rate": Log(1e-4, 1e-2),
    "units": Log(16, 128, integer=True),
    "batch": Choice([64, 128, 256, 512]),
}


@pytest.mark.parametrize(
    ("position", "values"),
    [(0, [0, 1e-4, 16, 64]), (0.5, [0.25, 1e-3, 45, 256]), (1, [0.5, 1e-2, 128, 512])],
)
def test_hyperparameters(position, values):
    decoded = decode(SPACE, np.full(4, position))
    assert decoded == pytest.approx(dict(zip(SPACE, values, strict=True)))
    assert type(decoded["units"]) is int


def test_impossible_dimensions_are_refused():
    with pytest.raises(ValueError, match="positive"):
        Log(0, 1)
    with pytest.raises(ValueError, match="at least one"):
        Choice([])


@pytest.mark.parametrize(
    ("point", "size", "mask"),
    [
        ([0.2, 0.7, 0.5], None, [0, 1, 0]),
        ([0.1, 0.4, 0.3], None, [0, 1, 0]),
        ([0.0, 0.0, 0.0], None, [1, 0, 0]),
        ([0.9, 0.6, 0.1], None, [1, 1, 0]),
        ([0.9, 0.6, 0.7], 2, [1, 0, 1]),
        ([0.2, 0.2, 0.2], 2, [1, 1, 0]),
    ],
)
def test_masks(point, size, mask):
    assert decode_masks(point, size).tolist() == mask


@pytest.mark.parametrize("size", [1, 5, 20])
def test_fixed_size_sets_exactly_that_many_bits(size):
    points = np.random.default_rng(0).random((50, 20)).round(1)
    assert set(decode_masks(points, size).sum(axis=1)) == {size}
