"""How good a set of predictions is, beside the best constant guess."""

from typing import Any

import numpy as np

from widemargin.runtime.arrays import Vector
from widemargin.tables.target import Target

METRICS = {"classification": "accuracy", "regression": "rmse", "one-class": "inlier_share"}


def constant_guess(target: Target, truth: Vector) -> float:
    """The commonest class, or the mean."""
    if target.task != "classification":
        return float(truth.mean())
    return float(np.bincount(truth[truth >= 0].astype(np.int64), minlength=1).argmax())


def measure(target: Target, truth: Vector, answers: Vector, guesses: Vector | float) -> dict[str, Any]:
    """Scores as plain JSON values. A row of an unknown class counts as wrong."""
    scores: dict[str, Any] = {"rows": len(answers), "metric": METRICS[target.task]}
    if target.task == "one-class":
        return scores | {"score": float(np.mean(answers > 0)), "baseline": None}
    if target.task == "regression":
        error, spread = _root_mean_square(answers - truth), _root_mean_square(truth - truth.mean())
        return scores | {
            "score": error,
            "baseline": _root_mean_square(guesses - truth),
            "mae": float(np.abs(answers - truth).mean()),
            "r2": 1 - (error / spread) ** 2 if spread else None,
        }
    labels, known = target.classes.values, truth >= 0
    sizes = np.bincount(truth[known].astype(np.int64), minlength=len(labels))
    hits = np.bincount(truth[answers == truth].astype(np.int64), minlength=len(labels))
    cells, counts = np.unique((truth * len(labels) + answers)[known].astype(np.int64), return_counts=True)
    return scores | {
        "score": float(np.mean(answers == truth)),
        "baseline": float(np.mean(guesses == truth)),
        "recall": {labels[place]: float(hits[place] / sizes[place]) for place in np.flatnonzero(sizes)},
        "class_rows": {labels[place]: int(sizes[place]) for place in np.flatnonzero(sizes)},
        "confusion": [
            [labels[cell // len(labels)], labels[cell % len(labels)], rows]
            for cell, rows in zip(cells.tolist(), counts.tolist(), strict=True)
        ],
    }


def _root_mean_square(values: Vector) -> float:
    size = float(np.abs(values).max())
    return size * float(np.sqrt(np.mean((values / size) ** 2))) if size else 0.0
