"""Tell whole numbers that name classes from whole numbers that count or rate something.

Two things give an amount away. Neighbouring values are about equally common, and their rows are alike.
"""

from typing import Literal

import numpy as np
from scipy import sparse

from widemargin.runtime.arrays import Indices, Matrix, Vector
from widemargin.tables.encoders import fit_encoder
from widemargin.tables.folds import first_copies
from widemargin.tables.schema import Schema, SparseSchema

# Rows compared for each value. With equal numbers, one very common value such as 0 cannot decide alone.
_LEAST_ROWS, _MOST_ROWS = 4, 60
_LEAST_VALUES = 10
# Squared distance between neighbouring values' rows over that between any two: 0 for an amount, 1 for classes.
_UNORDERED_FROM = 0.4
# In standard errors.
_SIGNIFICANT = 3
# The median standardised bump in a histogram, which is 0.67 if only chance makes it uneven.
_JAGGED_FROM = 1.3


def judge_whole_numbers(
    truth: Vector, schema: Schema | SparseSchema, values: Matrix
) -> Literal["classes", "amounts", "unclear"]:
    """For a target with more values than a rating has. `values` are the rows' features, as `schema` read them."""
    distinct, codes, counts = np.unique(truth, return_inverse=True, return_counts=True)
    filled_share = len(distinct) / (distinct[-1] - distinct[0] + 1)
    is_numbering = distinct[0] in (0, 1) and filled_share > 0.8
    has_long_tail = np.median(counts) < _LEAST_ROWS
    if (is_numbering or not has_long_tail) and _rows_ignore_the_order(codes, schema, values):
        return "classes" if is_numbering else "unclear"
    if filled_share > 0.8 and _is_jagged(distinct, counts):
        return "classes" if is_numbering and filled_share == 1 else "unclear"
    return "amounts"


def _is_jagged(distinct: Vector, counts: Indices) -> bool:
    # People round amounts to multiples of 5. The root of a count varies by ½, so its second difference has variance 1½.
    roots = np.sqrt(counts[distinct % 5 != 0])
    allowed = np.sqrt(1.5 + (0.15 * roots[1:-1]) ** 2)  # A smooth histogram is also a little curved.
    return bool(np.median(np.abs(np.diff(roots, 2)) / allowed) > _JAGGED_FROM)


def _rows_ignore_the_order(codes: Indices, schema: Schema | SparseSchema, values: Matrix) -> bool:
    """Whether the mean rows of neighbouring values differ, and about as much as those of any two values."""
    shuffled = np.random.default_rng(0).permutation(len(codes))
    groups = [shuffled[codes[shuffled] == code][:_MOST_ROWS] for code in range(codes.max() + 1)]
    rows = np.concatenate(groups)
    rows = rows[np.unique(first_copies(values[rows]))]  # A repeated row would make its value look distinctive.
    rows = rows[np.bincount(codes[rows])[codes[rows]] >= _LEAST_ROWS]
    kept, places = np.unique(codes[rows], return_inverse=True)
    if len(kept) < _LEAST_VALUES:
        return False
    features = fit_encoder(schema, values[rows], scale=True).transform(values[rows])
    # Products of the means of two separate halves hold no noise on average, which squares of one mean would.
    first, second = (_mean_rows(features[half::2], places[half::2]) for half in (0, 1))
    products = first @ second.T
    products = products.toarray() if sparse.issparse(products) else products
    distances = np.add.outer(products.diagonal(), products.diagonal()) - products - products.T
    near, anywhere = distances.diagonal(1), distances.sum() / (len(kept) * (len(kept) - 1))
    is_significant = near.mean() > _SIGNIFICANT * near.std() / np.sqrt(len(near))
    return bool(is_significant and near.mean() > _UNORDERED_FROM * anywhere)


def _mean_rows(features: Matrix, places: Indices) -> Matrix:
    return sparse.csr_array((1 / np.bincount(places)[places], (places, np.arange(len(places))))) @ features
