import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from seawall.learn.select.neighbours import CATEGORY_SPACING, pack, vote


def random_masks(rng, count, columns):
    return (rng.random((count, columns)) < 0.4) | (
        np.arange(columns) == rng.integers(columns, size=(count, 1))
    )


@pytest.mark.parametrize(("rows", "columns"), [(5, 2), (700, 6), (4500, 12), (300, 150)])
def test_votes_agree_with_scikit_learn(rows, columns):
    rng = np.random.default_rng(rows)
    table, queries = rng.random((rows, columns), np.float32), rng.random((131, columns), np.float32)
    labels, masks = rng.integers(4, size=rows), random_masks(rng, 6, columns)
    votes = vote(pack(table, labels, np.zeros(columns, bool)), queries, masks)
    for mask, row in zip(masks, votes, strict=True):
        model = KNeighborsClassifier(5).fit(table[:, mask].astype(float), labels)
        assert row.tolist() == model.predict(queries[:, mask].astype(float)).tolist()


@pytest.mark.parametrize("rows", [1, 3, 63, 64, 65, 66, 1000, 4097])
def test_categories_count_as_one_hot_and_ties_go_to_earlier_rows(rows):
    rng = np.random.default_rng(rows)
    categorical = np.array([True, False, False, True, False])
    # Eighths add up exactly, so nearly every distance is a true tie.
    levels = rng.integers(9, size=(rows + 70, 5))
    cells = np.where(categorical, levels * CATEGORY_SPACING, levels / 8).astype(np.float32)
    labels, masks = rng.integers(3, size=rows), random_masks(rng, 10, 5)
    votes = vote(pack(cells[:rows], labels, categorical), cells[rows:], masks)
    for mask, row in zip(masks, votes, strict=True):
        parts = [np.eye(9)[levels[:, j]] if categorical[j] else cells[:, [j]] for j in np.flatnonzero(mask)]
        encoded = np.hstack(parts)
        for query, label in zip(encoded[rows:], row, strict=True):
            nearest = np.argsort(np.square(encoded[:rows] - query).sum(axis=1), kind="stable")[:5]
            assert label == np.bincount(labels[nearest]).argmax()
