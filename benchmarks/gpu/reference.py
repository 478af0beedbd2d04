"""The independent float64 check, with its kernel values from plain PyTorch so that large fits take seconds."""

from typing import Any
from unittest import mock

import torch

from benchmarks import check
from widemargin.runtime.arrays import Array, Matrix

_VALUES_AT_A_TIME = 2**28


def _rbf_scores(model: Any, X: Matrix, beta: Array, pair: int = 0) -> tuple[Array, float]:
    rows, support = torch.tensor(check.dense(X), device="cuda"), torch.tensor(beta, device="cuda").nonzero()[:, 0]
    vectors, weights = rows[support], torch.tensor(beta, device="cuda")[support]
    parts = rows.split(_VALUES_AT_A_TIME // len(vectors))
    scores = [torch.cdist(part, vectors).square_().mul_(-model.gamma_).exp_() @ weights for part in parts]
    return torch.cat(scores).cpu().numpy(), 0.0


def check_rbf(model: Any, X: Matrix, y: Array) -> check.Verdict:
    with mock.patch.object(check, "_scores", _rbf_scores):
        return check.check(model, X, y)
