"""Numba's settings and the limits on a process, each in a new interpreter."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from widemargin.runtime.simd import vector_support

PIXELS = """
import numpy as np
from tests.samples import assert_certified
from widemargin import SVC
from widemargin.runtime import resources, simd
X = np.random.default_rng(0).integers(0, 256, (2200, 200)).astype(np.uint8)
y = X[:, :5].sum(axis=1) > 640
assert_certified(SVC().fit(X, y), X.astype(float), y)
print(simd.REGISTER_BYTES, resources.thread_count(None))
"""
LIMITED_MEMORY = """
import resource, numpy as np, psutil
from widemargin import SVC
rng = np.random.default_rng(0)
X = rng.normal(size=(30_000, 130))
y = X[:, :5].sum(axis=1) + rng.normal(size=len(X)) > 0
for kind, usage, spare in (resource.RLIMIT_AS, "vms", 2**31), (resource.RLIMIT_DATA, "data", 2**29):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (getattr(psutil.Process().memory_info(), usage) + spare, before[1]))
    print(SVC().fit(X, y).report_.status)
    resource.setrlimit(kind, before)
"""
NUMBA_THREADS = """
import numba
from widemargin.runtime.resources import thread_count
numba.set_num_threads(1)
print(thread_count(None))
"""


def python(*arguments, **variables):
    options = {"cwd": Path(__file__).parents[2], "env": os.environ | variables, "capture_output": True, "text": True}
    return subprocess.run([sys.executable, *arguments], **options)


@pytest.mark.parametrize(
    ("features", "register_bytes", "has_pair_products"),
    [
        ("", 16, False),
        ("+neon,+sve", 16, False),
        ("+avx", 32, False),
        ("+avx2", 32, True),
        ("+avx,+avx2,-avx512bw,-avx512f", 32, True),
        ("+avx,+avx2,+avx512f,-avx512bw", 64, False),
        ("+avx,+avx2,+avx512bw,+avx512f", 64, True),
        ("-avx,-avx2,-avx512f,+f16c,+fma", 16, False),
        ("+avx2,+avx512bw,+avx512f,-avx", 16, False),
        ("+avx,+avx2,+avx512bw,+avx512f,-fma", 32, True),
        ("+avxvnni,+avx512fp16,-avx2", 16, False),
    ],
)
def test_only_instructions_that_the_target_surely_has_are_used(features, register_bytes, has_pair_products):
    assert vector_support(features) == (register_bytes, has_pair_products)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs x86")
def test_pixels_are_fitted_without_avx_on_numbas_one_thread():
    outcome = python("-c", PIXELS, NUMBA_ENABLE_AVX="0", NUMBA_NUM_THREADS="1")
    assert outcome.stdout.split() == ["16", "1"], outcome.stderr


def test_the_default_thread_count_obeys_numbas_function():
    outcome = python("-c", NUMBA_THREADS)
    assert outcome.stdout.split() == ["1"], outcome.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_the_default_cache_fits_a_limit_on_the_address_space_or_the_data():
    outcome = python("-c", LIMITED_MEMORY)
    assert outcome.stdout.split() == ["converged"] * 2, outcome.stderr


def test_with_numbas_compiler_off_the_message_names_the_variable():
    imported = python("-c", "from widemargin import SVC", NUMBA_DISABLE_JIT="1")
    assert imported.stderr.splitlines()[-1].startswith("ImportError: widemargin cannot run while Numba's compiler")
    command = python("-m", "widemargin", "svm-train", "data", NUMBA_DISABLE_JIT="1")
    [message] = command.stderr.splitlines()
    assert (command.returncode, "Unset NUMBA_DISABLE_JIT" in message) == (1, True)
