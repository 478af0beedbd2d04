"""Check in float64, on a sample, that scores computed in float32 are within their allowance for rounding."""

import numpy as np

from widemargin.operators.kernel.group_blocks import values_between
from widemargin.operators.protocol import ROUNDING, Kernel
from widemargin.runtime.arrays import Indices, Vector

AUDIT_MARGIN = 4  # Rows outside the sample may err this much more.
_AUDIT_ROWS = 16


def audit_sample(beta: Vector, scales: Vector) -> Indices:
    """The variables likeliest to be wrong, and a spread of the rest."""
    if len(beta) <= 4 * _AUDIT_ROWS:
        return np.arange(len(beta))
    suspects = [np.argpartition(-key, _AUDIT_ROWS)[:_AUDIT_ROWS] for key in (scales, np.abs(beta) * scales)]
    return np.concatenate([*suspects, np.arange(2 * _AUDIT_ROWS) * len(beta) // (2 * _AUDIT_ROWS)])


def measured_rounding(kernel: Kernel, rows: Indices, beta: Vector) -> float:
    """The largest error of a batch's model's scores on a sample of its rows, in the units of `protocol.ROUNDING`."""
    row_scales, column_scales = (scales[rows] for scales in kernel.rounding_scales())
    sample, support = np.unique(audit_sample(beta, column_scales)), beta.nonzero()[0]
    if not len(support):
        return 0.0
    fast = values_between(kernel, rows[sample], rows[support]) @ beta[support]
    exact = kernel.in_float64().restrict(rows[sample])(rows[support], beta[support])
    return float((np.abs(fast - exact) / row_scales[sample]).max() / np.linalg.norm(beta * column_scales))


def rounding_allowance(kernel: Kernel, rows: Indices) -> float:
    """What to allow before any model is known, from arbitrary coefficients on some rows that are likely to be alike."""
    sample = rows[len(rows) // 2 :][: 4 * _AUDIT_ROWS]
    measured = measured_rounding(kernel, sample, np.cos(np.arange(len(sample)) ** 2))
    return max(ROUNDING[4], 2 * AUDIT_MARGIN * measured)
