import pickle

import numpy as np

from widemargin.operators.parts import LowerTriangle, OnePart, Range, total


def test_answers_add_up_item_by_item_and_none_stands_for_no_rows():
    first, second = (1, np.ones(2), Range(0, 1), None), (2, np.arange(2), Range(-1, 0.5), None)
    count, vector, span, nothing = total([first, None, second])
    assert (count, vector.tolist(), span, nothing) == (3, [1, 2], Range(-1, 1), None)
    assert first[1].tolist() == [1, 1]


def test_only_a_lower_triangle_is_pickled():
    matrix = np.random.default_rng(0).random((100, 100))
    pickled = pickle.dumps(LowerTriangle(matrix))
    assert len(pickled) < 0.6 * matrix.nbytes
    np.testing.assert_array_equal(pickle.loads(pickled).matrix, np.tril(matrix))


def test_a_local_part_computes_a_prefetched_sum_only_when_it_is_wanted():
    parts = OnePart([3, 4])
    last = parts.prefetch(list.pop)
    parts.later(list.append, 5)
    assert parts.sum(len) == 3
    assert last() == 5
