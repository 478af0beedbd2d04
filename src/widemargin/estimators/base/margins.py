"""Where rows lie in relation to a classifier's margin."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.solvers.report import Report

if TYPE_CHECKING:
    import pandas as pd

PLACES = ("beyond", "on", "inside", "misclassified")
# A row is on the margin when it is as near as the fit is exact, but a rough fit does not widen that without end.
_NEAREST, _FARTHEST = 1e-8, 1e-2


class MarginsMixin:
    """`margins` for any classifier that can say which of its boundaries each row is nearest to being wrong on."""

    classes_: Array
    report_: Report
    tol: float

    def _tightest(self, X: Any, y: Any) -> tuple[Indices, Vector, Vector, Vector]:
        """For each row: that boundary, the row's score on it, the sign it should have, and the boundary's margin."""
        raise NotImplementedError

    def margins(self, X: Any, y: Any) -> "pd.DataFrame":
        """Measure each row against the margin.

        With more than two classes a row faces several boundaries, and is measured against the one on which it has
        the most slack, or else the least to spare.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            The rows' true classes.

        Returns
        -------
        pandas.DataFrame
            A row for each row of X, with these columns:

            - ``score``: f(x), which is ±1 on the edges of the margin.
            - ``distance``: f(x) / ‖w‖, the signed distance from the boundary.
            - ``slack``: max(0, 1 − y·f(x)), how far the row falls short of its edge, in units of the margin.
            - ``place``: "beyond", "on" or "inside" the margin, or "misclassified".
            - ``boundary``: with more than two classes, the boundary's position in `intercept_`.
        """
        import pandas as pd

        check_is_fitted(self)
        boundary, score, sign, margin = self._tightest(X, y)
        clearance, near = sign * score, _NEAREST + min(self._inexactness(), _FARTHEST)
        place = (clearance <= 1 + near).astype(int) + (clearance < 1 - near) + (clearance < 0)
        columns = {
            "score": score,
            "distance": np.multiply(score, margin, out=np.zeros(len(score)), where=score != 0),
            "slack": np.maximum(1 - clearance, 0.0),
            "place": pd.Categorical.from_codes(place, PLACES, ordered=True),
        }
        if len(self.classes_) > 2:
            columns["boundary"] = boundary
        return pd.DataFrame(columns, index=X.index if isinstance(X, pd.DataFrame) else None)

    def _inexactness(self) -> float:
        """The fit's violation. Where float32 measured it, or a LIBSVM file gives none, only `tol` bounds it."""
        report = getattr(self, "report_", None)
        if report is not None and report.verified == "float64":
            return float(report.violation)
        return max(getattr(self, "tol_", self.tol), report.violation if report else 0.0)

    def _labels(self, y: Any, n_rows: int) -> Indices:
        """Each row's position in `classes_`."""
        y = _one_label_a_row(y, n_rows)
        found, labels = np.unique(y, return_inverse=True)
        known = {label: place for place, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in found.tolist() if label not in known]:
            raise ValueError(f"y holds {unknown[0]!r}, which is not among the model's classes {list(known)}.")
        places: Indices = np.array([known[label] for label in found.tolist()])[labels]
        return places


def tightest(scores: Array, signs: Array, margins: Vector) -> tuple[Indices, Vector, Vector, Vector]:
    """`MarginsMixin._tightest` from every score and its wanted sign, which is 0 where a boundary is not the row's."""
    boundary = np.where(signs != 0, signs * scores, np.inf).argmin(axis=1)
    chosen = np.arange(len(scores)), boundary
    return boundary, scores[chosen], signs[chosen], margins[boundary]


def reciprocal(norms: Vector) -> Vector:
    """1/‖w‖, which is infinite for w = 0."""
    with np.errstate(divide="ignore"):
        return 1 / norms


def margin_of(w: Any, b: Any, X: Any, y: Any) -> float:
    """The margin of your own hyperplane w·x + b = 0: its distance from the nearest row.

    Parameters
    ----------
    w : array-like of shape (n_features,) or (1, n_features)
        The normal, of any length but zero. It points to the side of the larger label.
    b : float
        The intercept.
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        Two classes, as 0/1, ±1 or text.

    Returns
    -------
    float
        The least y·(w·x + b) / ‖w‖. It is negative if any row is on the wrong side.

    Examples
    --------
    >>> from widemargin import margin_of
    >>> margin_of([2.0], -3.0, [[0], [1], [3], [4]], [0, 0, 1, 1])
    0.5
    """
    X = check_array(X, accept_sparse="csr", dtype=np.float64)
    w, b = np.ravel(np.asarray(w, dtype=np.float64)), np.ravel(np.asarray(b, dtype=np.float64))
    if w.shape != (X.shape[1],) or b.shape != (1,):
        raise ValueError(f"A hyperplane for X needs {X.shape[1]} weights and one intercept; got {w.size} and {b.size}.")
    if not (np.isfinite(w).all() and np.isfinite(b[0]) and w.any()):
        raise ValueError("w and b must be finite, and w must not be all zeros: that is no hyperplane.")
    classes, labels = np.unique(_one_label_a_row(y, X.shape[0]), return_inverse=True)
    if len(classes) != 2:
        raise ValueError(f"A hyperplane separates two classes, but y has {len(classes)}.")
    w, b = w / np.abs(w).max(), b / np.abs(w).max()
    return float(((2 * labels - 1) * (X @ w + b)).min() / np.linalg.norm(w))


def _one_label_a_row(y: Any, n_rows: int) -> Array:
    column: Array = column_or_1d(y)
    if len(column) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: X has {n_rows} rows, but y has {len(column)}.")
    return column
