"""The store gives the values that the plain operator does, and computes them no more often than it must."""

import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse

from widemargin import SVC
from widemargin.operators.blocks import block_bytes
from widemargin.operators.kernel.cache import CachedKernel
from widemargin.operators.kernel.computed import ComputedKernel
from widemargin.operators.kernel.functions import FUNCTIONS
from widemargin.operators.kernel.group_blocks import GroupBlocks
from widemargin.operators.kernel.prepared import Prepared
from widemargin.operators.kernel.shared_gram import for_pair, pairs_at_once, shared
from widemargin.runtime.threads import Threads

ROWS, BUDGET = 1000, 2**26
EVERYTHING = np.arange(ROWS)
MEMBERS = [np.sort(rows) for rows in np.split(np.random.default_rng(0).permutation(ROWS), [1, 150, 400, 700])]
PAIRS = list(combinations(range(len(MEMBERS)), 2))


def plain(features=400, density=1.0):
    rng = np.random.default_rng(1)
    X = rng.random((ROWS, features)) * (rng.random((ROWS, features)) < density)
    X = sparse.csr_array(X) if density < 1 else X
    return ComputedKernel(Prepared(X, FUNCTIONS["rbf"](1 / features, 0.0, 3), Threads()), Threads())


@pytest.fixture
def computed(monkeypatch):
    """The sizes of the stretches of a Gram matrix that are computed and stored."""
    sizes, write_packed = [], ComputedKernel.write_packed

    def counting(self, panels, batches, stored, slots, *rest):
        sizes.append(len(slots) * len(panels.rows.names))
        write_packed(self, panels, batches, stored, slots, *rest)

    monkeypatch.setattr(ComputedKernel, "write_packed", counting)
    return sizes


@pytest.mark.parametrize("density", [1.0, 0.025])
@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("budget", [BUDGET, 0])
def test_groups_give_the_same_blocks_whether_or_not_they_are_kept(computed, density, precise, budget):
    source = plain(density=density).in_float64() if precise else plain(density=density)
    store = GroupBlocks(source, MEMBERS, budget)
    blocks = [store.between(*pair) for pair in PAIRS]
    assert (2 * sum(computed) == ROWS**2 + sum(len(rows) ** 2 for rows in MEMBERS)) == bool(budget)
    whole = source.block(EVERYTHING)
    whole[EVERYTHING, EVERYTHING] = 1
    for (a, b), pieces in zip(PAIRS, blocks, strict=True):
        for block, (rows, columns) in zip(pieces, [(a, a), (b, b), (b, a)], strict=True):
            assert np.array_equal(block[:, : len(MEMBERS[columns])], whole[np.ix_(MEMBERS[rows], MEMBERS[columns])])


@pytest.mark.parametrize("features", [10, 400])
def test_folds_find_the_block_of_the_fit(computed, features):
    store = shared(plain(features), ROWS, BUDGET)
    kernel = for_pair(store, EVERYTHING)
    assert np.array_equal(kernel.block(EVERYTHING)[:, :ROWS], kernel.block(EVERYTHING)[:, :ROWS])
    assert sum(computed) == ROWS**2


def test_a_fold_a_product_and_a_block_find_the_rows_of_the_fit(computed):
    source, fold, moved = plain(), EVERYTHING[EVERYTHING % 5 > 0], EVERYTHING[:700]
    kernel, expected = for_pair(shared(source, ROWS, BUDGET), EVERYTHING), source.block(EVERYTHING)[:, :ROWS]
    computed.clear()
    assert kernel.block_on_demand(EVERYTHING).fill(moved)
    np.testing.assert_allclose(kernel.restrict(fold)(moved, np.ones(700)), expected[fold][:, moved].sum(1, float))
    gram, places = kernel.block_on_demand(fold), np.arange(500, 600)
    assert gram.fill(places)
    assert np.array_equal(gram.values[gram.slots[places], : len(fold)], expected[np.ix_(fold[places], fold)])
    assert np.array_equal(kernel.block(EVERYTHING)[:, :ROWS], expected)
    assert sum(computed) == ROWS**2


@pytest.mark.parametrize("slots", [0, 10, 70, 300, ROWS])
def test_the_cache_gives_the_same_products_at_any_size(slots):
    source, rng = plain(), np.random.default_rng(2)
    kernel = CachedKernel(source, EVERYTHING, block_bytes(slots, ROWS, source.dtype))
    for rows in (EVERYTHING, EVERYTHING[::3], EVERYTHING[100:], EVERYTHING):
        product = kernel.restrict(rows)
        for _ in range(6):
            columns, weights = rng.permutation(rows)[:90], rng.normal(size=90)
            np.testing.assert_allclose(product(columns, weights), source.restrict(rows)(columns, weights), atol=1e-5)
        assert np.array_equal(kernel.block(columns)[:, :90], source.block(columns)[:, :90])


def test_no_more_pairs_run_at_once_than_the_budget_has_caches_for():
    size = block_bytes(ROWS, ROWS, np.dtype(np.float32))
    assert [pairs_at_once(shared(plain(), ROWS, share * size // 2), ROWS) for share in (1, 3, 6)] == [1, 1, 3]


def clusters(rows, classes):
    rng, labels = np.random.default_rng(3), np.arange(rows) % classes
    return rng.normal(size=(rows, 320)) + 0.2 * rng.normal(size=(classes, 320))[labels], labels


def test_the_model_does_not_follow_the_thread_count():
    X, y = clusters(2000, 5)
    one, three = (SVC(probability=True, n_jobs=count).fit(X, y) for count in (1, 3))
    assert np.array_equal(one.dual_coef_, three.dual_coef_)
    assert np.array_equal(one.predict_proba(X[:50]), three.predict_proba(X[:50]))


@pytest.mark.parametrize("classes", [2, 6])
def test_all_that_is_kept_stays_within_cache_size(classes):
    X, y = clusters(5000, classes)

    def peak(megabytes):
        tracemalloc.start()
        SVC(cache_size=megabytes, n_jobs=1).fit(X, y)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size / 2**20

    SVC().fit(X, y)  # Compiling takes memory too.
    working_memory = peak(0.01)
    for megabytes in 8, 64:
        assert peak(megabytes) <= working_memory + megabytes + 1
