import numpy as np
from scipy import sparse

from widemargin.tables.encoders import Encoder, SparseEncoder

nan = np.nan


def test_numbers_flags_and_categories():
    values = np.array([[1, 0, 10], [nan, 2, 10], [3, -1, 10], [8, 0, 20]])
    encoder = Encoder.fit(values, np.array([0, 3, 0]), scale=True)
    filled = np.array([1, 3, 3, 8])
    scaled = (filled - filled.mean()) / filled.std()
    expected = np.column_stack([scaled, [0, 0, 0, 1], [0, 1, 0, 0], [0, 0, 1, 0], [1, 0, 0, 1], [0, 1, 0, 0]])
    np.testing.assert_allclose(encoder.transform(values), expected)
    # Category 1 is in the vocabulary but not in these rows, so it is as new as one outside it.
    np.testing.assert_array_equal(encoder.transform(np.array([[1.0, 1, 10], [1, -2, 10]]))[:, 3:], 0)


def test_many_categories_are_stored_sparse():
    values = np.column_stack([np.arange(100.0), np.arange(100)])
    features = Encoder.fit(values, np.array([0, 100]), scale=False).transform(values)
    np.testing.assert_array_equal(features.toarray(), np.column_stack([np.arange(100), np.eye(100)]))


def test_huge_and_constant_numbers_scale_safely():
    values = np.array([[1e300, 0.1], [2e300, 0.1], [3e300, 0.1]])
    features = Encoder.fit(values, np.zeros(2, dtype=int), scale=True).transform(values)
    np.testing.assert_allclose(features, [[-(1.5**0.5), 0], [0, 0], [1.5**0.5, 0]], atol=1e-12)


def test_sparse_rows_keep_their_zeros():
    values = sparse.csr_array([[0, 1001.0, -2, 0], [4, 1002, 0, 0], [0, 1003, 6, 0]])
    encoder = SparseEncoder.fit(values, scale=True)
    assert encoder.transform(values).toarray().tolist() == [[0, 0, -0.25, 0], [1, 0.5, 0, 0], [0, 1, 0.75, 0]]
    assert encoder.transform(sparse.csr_array([[0, 0, 0, 5.0]])).toarray().tolist() == [[0, -500.5, 0, 0]]


def test_rows_of_unit_length_are_left_alone():
    values = sparse.csr_array([[0.6, 0.8, 0], [0, 0.6, 0.8]])
    np.testing.assert_array_equal(SparseEncoder.fit(values, scale=True).transform(values).toarray(), values.toarray())
