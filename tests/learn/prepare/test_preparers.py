import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from seawall import SeawallError, recipe
from seawall.learn import (
    DistanceImputer,
    DistinctColumns,
    IntegerGrader,
    LogCompressor,
    PrincipalComponents,
    TableEncoder,
)

NAN = np.nan
CELLS = {"size": [1.0, None, np.inf], "proto": ["udp", "tcp", None], "same": [7, 7, 7], "void": [None] * 3}


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame(CELLS),
        pd.DataFrame(CELLS),
        pd.DataFrame(CELLS).astype({"size": "Float64", "proto": "category", "same": "Int64"}),
        np.array(list(zip(*CELLS.values(), strict=True)), dtype=object),
    ],
)
def test_encoder_reads_every_kind_of_table_alike(table):
    assert_array_equal(TableEncoder().fit_transform(table), [[1, 0, 1], [NAN, 1, 0], [NAN, 0, 0]])


def test_encoder_finds_columns_by_name_and_gives_zeros_for_unseen_categories():
    encoder = TableEncoder().fit(pl.DataFrame({"Flow Size": [1, 2], "proto": ["tcp", "udp"]}))
    later = pl.DataFrame({"PROTO": ["sctp", "UDP"], "extra": [0, 0], "flow_size": ["5", "n/a"]})
    assert encoder.get_feature_names_out().tolist() == ["Flow Size", "proto=tcp", "proto=udp"]
    assert_array_equal(encoder.transform(later), [[5, 0, 0], [NAN, 0, 1]])
    with pytest.raises(SeawallError, match="missing: proto"):
        encoder.transform(later.drop("PROTO"))
    with pytest.raises(SeawallError, match=r"Flow Size held numbers.*'big'"):
        encoder.transform(later.with_columns(flow_size=pl.lit("big")))


def test_encoder_keeps_the_commonest_categories_and_cases_that_differ():
    encoder = TableEncoder(max_categories=2).fit(pl.DataFrame({"history": ["S", "S", "s", "s", "rare"]}))
    assert_array_equal(
        encoder.transform(pl.DataFrame({"history": ["s", "S", "rare"]})), [[0, 1], [1, 0], [0, 0]]
    )


def test_min_max_fills_with_the_median_and_clips_later_values():
    prepare = recipe("knn", without=["log"])[:-1]
    assert_allclose(prepare.fit_transform([[2], [4], [6]]).ravel(), [0, 0.5, 1])
    assert_allclose(prepare.transform([[-9], [99], [np.inf]]).ravel(), [0, 1, 0.5])


def test_integer_grading():
    values = np.array([1234, 56, -56, 999, 0, 7, 1000, 55.5, 1.25e30])[:, None]
    assert_allclose(
        IntegerGrader().fit_transform(values).ravel(), [0.234, 0.6, 0.6, 0.99, 0, 0, 0, 0.6, 0.25]
    )
    assert_array_equal(IntegerGrader().fit_transform([[0, 0.25], [1, 0.75]]), [[0, 0.25], [1, 0.75]])


@given(st.integers(-(2**51), 2**51) | st.floats(-1e100, 1e100))
def test_a_grade_is_the_digits_after_the_first(value):
    graded = IntegerGrader().fit([[99]]).transform([[value]]).item()
    assert 0 <= graded < 1
    if isinstance(value, int):
        assert graded == pytest.approx(float("0." + str(abs(value))[1:]))


def test_log_keeps_sign_and_gaps():
    assert_allclose(LogCompressor().fit_transform([[np.e - 1, 1 - np.e, 0, NAN]]), [[1, -1, 0, NAN]])


def test_imputer_copies_a_near_row_and_uses_means_for_a_far_one():
    imputer = DistanceImputer().fit([[0, 0, 0.2], [1, 1, 0.8], [1, NAN, 0.8]])
    filled = imputer.transform([[0.05, 0.05, NAN], [0.5, 0.5, NAN], [NAN] * 3])
    assert_allclose(filled, [[0.05, 0.05, 0.2], [0.5, 0.5, 0.6], [2 / 3, 0.5, 0.6]])


def test_repeated_columns_go():
    assert DistinctColumns().fit([[1, 2, 1], [NAN, 4, NAN]]).get_support().tolist() == [True, True, False]


def test_principal_components():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 6)) @ random.normal(size=(6, 8))
    pca = PrincipalComponents().fit(X)
    scores = pca.transform(X)
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(6), atol=1e-9)
    assert_allclose(np.cov(scores.T), np.diag(np.linalg.eigvalsh(np.cov(X.T))[::-1][:6]), atol=1e-9)
    assert_allclose(pca.inverse_transform(scores), X, atol=1e-9)
    assert (pca.components_.max(axis=1) >= -pca.components_.min(axis=1)).all()


@pytest.mark.parametrize(
    ("scales", "kept"), [([1] * 60, 40), ([100] + [1] * 19, 10), ([1] * 15 + [0.01] * 9, 15)]
)
def test_how_many_components_are_kept(scales, kept):
    X = np.random.default_rng(0).normal(size=(2000, len(scales))) * scales
    names = PrincipalComponents().fit(X).get_feature_names_out()
    assert len(names) == kept
    assert scales[0] == 1 or names[0].startswith("PC1 (+1.00 x0 ")
