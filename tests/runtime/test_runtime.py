import numpy as np
import pytest
from joblib import Parallel, delayed, parallel_config

from widemargin.runtime.jit import jit
from widemargin.runtime.resources import cache_bytes, thread_count
from widemargin.runtime.simd import REGISTER_BYTES, exp2, load, store
from widemargin.runtime.threads import Threads


@jit
def _exp2_in_place(values):
    for start in range(0, len(values), REGISTER_BYTES // values.itemsize):
        store(values, start, exp2(load(values, start, 1)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp2_is_accurate_to_the_last_places(dtype):
    x = np.r_[np.linspace(-35 if dtype == np.float32 else -1000, 0, 4094), -2000, 0].astype(dtype)
    values = x.copy()
    _exp2_in_place(values)
    np.testing.assert_allclose(values, np.exp2(x.astype(float)), rtol=2 * np.finfo(dtype).eps)
    assert values[-2:].tolist() == [0, 1]


def test_threads_keep_order_and_pass_errors_on():
    with Threads(3) as threads:
        assert threads.map(lambda x: x * x, range(50)) == [x * x for x in range(50)]
        nested = threads.side_by_side(lambda x: sum(threads.map(abs, range(-x, 0))), range(20))
        assert nested == [x * (x + 1) // 2 for x in range(20)]
        with pytest.raises(ZeroDivisionError):
            threads.side_by_side(lambda x: 1 / x, range(5))


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_joblib_workers_share_the_cores_and_the_memory(backend):
    cores, memory = thread_count(None), cache_bytes(None)
    with parallel_config(backend):
        shares = Parallel(cores)(delayed(function)(None) for function in (thread_count, cache_bytes))
    assert shares == [1, memory // cores]
