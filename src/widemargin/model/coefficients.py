"""Between one binary model for each class pair and scikit-learn's layout of their coefficients.

Support vectors are grouped by class. For the pair i < j, class i's coefficients are in row j − 1 and class j's in
row i. A positive score means the pair's first class.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.runtime.arrays import Array, Indices, Vector


def pack(pairs: Sequence[tuple[Indices, Vector]], labels: Indices, classes: int) -> tuple[Indices, Array, Indices]:
    """From each pair's rows and β: the support rows, their coefficients and each class's count.

    Regression is one class.
    """
    pair_rows, pair_betas = zip(*pairs, strict=True)
    rows, beta = np.concatenate(pair_rows), np.concatenate(pair_betas)
    place = np.zeros(len(labels), np.int64)
    place[rows] = 1
    support = place.nonzero()[0]
    support = support[labels[support].argsort(kind="stable")]
    place[support] = np.arange(len(support))
    pair_classes = np.array(list(combinations(range(classes), 2)) or [(0, 1)])
    first, second = pair_classes.repeat([len(each) for each in pair_rows], axis=0).T
    coefficients = np.zeros((max(classes - 1, 1), len(support)))
    coefficients[np.where(labels[rows] == first, second - 1, first), place[rows]] = beta
    return support, coefficients, np.bincount(labels[support], minlength=classes)


def by_pair(coefficients: Any, counts: Array) -> Any:
    """The same coefficients as a sparse array of shape (support vectors, pairs)."""
    classes, coefficients = len(counts), coefficients.toarray() if sparse.issparse(coefficients) else coefficients
    slots, vectors = coefficients.nonzero()
    own = np.repeat(np.arange(classes), counts)[vectors]
    other = slots + (slots >= own)
    first, second = np.minimum(own, other), np.maximum(own, other)
    pairs = first * (2 * classes - first - 1) // 2 + second - first - 1
    shape = coefficients.shape[1], max(classes * (classes - 1) // 2, 1)
    return sparse.csc_array((coefficients[slots, vectors], (vectors, pairs)), shape=shape)
