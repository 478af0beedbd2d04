import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from widemargin.operators.features.gram import row_gram
from widemargin.runtime.job import running


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, np.uint8, np.int8, np.bool_])
@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (90, 9001)])
def test_row_gram_matches_numpy_and_ignores_the_thread_count(dtype, shape):
    rng = np.random.default_rng(0)
    X, centre = (rng.integers(0, 3, shape) * 40.1).astype(dtype), rng.normal(size=shape[1])
    grams = []
    for n_jobs in 1, 3:
        with running("", n_jobs) as job:
            grams.append(row_gram(X, centre, job.threads))
    centred = X.astype(np.float64) - centre
    assert_allclose(grams[0], centred @ centred.T, rtol=1e-12)
    assert_array_equal(grams[0], grams[1])
    assert_array_equal(grams[0], grams[0].T)
