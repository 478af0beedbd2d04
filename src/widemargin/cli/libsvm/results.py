"""The figures in LIBSVM's result lines, which scripts parse."""

import numpy as np

from widemargin.runtime.arrays import Array, Vector


def regression_figures(predicted: Vector, truth: Vector) -> tuple[str, str]:
    centred, true_centred = predicted - predicted.mean(), truth - truth.mean()
    with np.errstate(invalid="ignore", divide="ignore"):
        correlation = np.dot(centred, true_centred) ** 2 / (
            np.dot(centred, centred) * np.dot(true_centred, true_centred)
        )
    return (
        f"Mean squared error = {np.mean((predicted - truth) ** 2):g}",
        f"Squared correlation coefficient = {correlation:g}",
    )


def probability_lines(predicted: Array, chances: Array) -> list[str]:
    row_format = "%.17g" + " %g" * chances.shape[1]
    return [row_format % tuple(row) for row in np.column_stack([predicted, chances]).tolist()]


def laplace_lines(scale: str) -> str:
    return (
        "Prob. model for test data: target value = predicted value + z,\n"
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={scale}"
    )
