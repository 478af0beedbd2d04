"""The values of gamma that follow the scale of the data."""

import numpy as np

from widemargin.runtime.arrays import Vector
from widemargin.training.data.handle import DataHandle
from widemargin.training.data.statistics import column_moments, entry_moments


def resolve_gamma(gamma: str | float, data: DataHandle, weights: Vector) -> float:
    if not isinstance(gamma, str):
        return float(gamma)
    variance = float(data.moments(entry_moments, weights / weights.sum())[1]) if gamma == "scale" else 1.0
    if not np.isfinite(variance):
        raise ValueError(
            "The dual coefficients or intercepts are not finite, because the variance of X overflows float64. "
            "Scale the features."
        )
    return 1.0 / (data.X.shape[1] * variance) if variance > 1e-300 else 1.0


def natural_scale(kernel: str, data: DataHandle, weights: Vector) -> float:
    """The gamma at which typical rows are about one kernel length apart. For a linear kernel it is the unit of C."""
    if kernel == "tanimoto":  # Its values do not depend on the scale.
        return 1.0
    means, variances = data.moments(column_moments, weights / weights.sum())
    spreads = {"laplacian": np.sqrt(variances), "chi2": np.abs(means), "poly": variances + means**2}
    spread = float(np.sum(spreads.get("poly" if kernel == "sigmoid" else kernel, variances)))
    # Rounded, so that the last bits of a sum, which follow row order and storage, do not show in the grid.
    return float(f"{1 / spread:.3g}") if 1e-300 < spread < np.inf else 1.0
