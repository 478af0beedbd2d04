import numpy as np
import pytest

from widemargin.runtime.sparse_columns import place_columns, select_columns, stored_columns


@pytest.mark.parametrize(("stride", "index_type"), [(2, np.int32), (2**20, np.int32), (2**40, np.int64)])
def test_columns_that_were_placed_are_found_and_selected(stride, index_type):
    values, columns = np.array([[1.0, 0, 2], [0, 0, 0], [3, 4, 0]]), stride * np.arange(1, 4)
    wide = place_columns(values, columns, 4 * stride)
    assert wide.indices.dtype == index_type
    assert np.array_equal(stored_columns(wide), columns)
    assert np.array_equal(select_columns(wide, columns).toarray(), values)
    past_the_end = select_columns(wide, np.array([columns[1], 9 * stride]))
    assert past_the_end.toarray().tolist() == [[0, 0], [0, 0], [4, 0]]
