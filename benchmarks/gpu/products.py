"""`apply` alone, beside the card's matrix-product rate and the same sum in plain PyTorch."""

from collections.abc import Callable

import numpy as np
import torch
from triton.testing import do_bench

from widemargin.operators.gpu.kernel import GpuKernel
from widemargin.operators.kernel.functions import FUNCTIONS
from widemargin.operators.kernel.prepared import Prepared
from widemargin.runtime.threads import Threads

_SHAPES = (60_000, 8_192, 784), (464_810, 4_096, 54)
_SQUARE = 8_192


def _seconds(call: Callable[[], object]) -> float:
    return do_bench(call, warmup=25, rep=200, return_mode="median") / 1e3


def _row(rows: int, columns: int, features: int, peak: float) -> str:
    random, gamma = np.random.default_rng(0), 3 / features
    X, weights = random.random((rows, features)), random.normal(size=columns)
    chosen = random.permutation(rows)[:columns]
    kernel = GpuKernel.of(Prepared(X, FUNCTIONS["rbf"](gamma, 0.0, 3), Threads()), "cuda", Threads())
    product = kernel.restrict(np.arange(rows))
    x, w = torch.tensor(X, device="cuda"), torch.tensor(weights, device="cuda")
    exact = (torch.cdist(x[:4096], x[chosen]).square().mul(-gamma).exp() @ w).cpu().numpy()
    error = np.linalg.norm(product(chosen, weights)[:4096] - exact) / np.linalg.norm(exact)
    x, z, w = x.float(), x[chosen].float(), w.float()
    x_offsets, z_offsets = -gamma * x.square().sum(1, keepdim=True), -gamma * z.square().sum(1)
    plain = _seconds(lambda: torch.addmm(z_offsets, x, z.T, alpha=2 * gamma).add_(x_offsets).exp_() @ w)
    ours = _seconds(lambda: product(chosen, weights))
    rate = 6 * rows * columns * features / ours
    return (
        f"| {rows:,} × {columns:,} | {features} | {ours * 1e3:.2f} | {rate / 1e12:.0f} | {rate / peak:.0%} "
        f"| {plain * 1e3:.1f} | {plain / ours:.1f}x | {error:.1e} |"
    )


def report() -> bool:
    square = torch.randn(_SQUARE, _SQUARE, device="cuda").half()
    peak = 2 * _SQUARE**3 / _seconds(lambda: square @ square)
    print(f"A half-precision matrix product of size {_SQUARE:,} runs at {peak / 1e12:.0f} TFLOP/s.\n")
    print("| kernel values | features | ms | TFLOP/s | share | PyTorch, ms | ratio | relative error |")
    print("|---|---|---|---|---|---|---|---|")
    for shape in _SHAPES:
        print(_row(*shape, peak))
    return True
