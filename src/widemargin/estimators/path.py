"""A classifier at each of several values of C."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.estimators.base.kernel_machine import fit_in_turn
from widemargin.estimators.base.parameters import check_parameters
from widemargin.estimators.classifiers import SVC
from widemargin.runtime.arrays import Array, Vector
from widemargin.runtime.state import Versioned
from widemargin.solvers.report import of_each_pair


@dataclass(frozen=True)
class Path(Versioned):
    """What `svc_path` returns. Everything is in the order of `Cs`, and iterating gives the models.

    Attributes
    ----------
    Cs : ndarray
    models : list of SVC
    margins : ndarray of shape (n_Cs,) or, with more than two classes, (n_Cs, n_pairs)
        1/‖w‖.
    slacks : ndarray, shaped like `margins`
        The total weighted slack: the budget for which `BudgetSVC` gives the same model.
    n_support : ndarray of shape (n_Cs,)
    """

    Cs: Vector
    models: list[SVC]
    margins: Array
    slacks: Array
    n_support: Array

    def __iter__(self) -> Iterator[SVC]:
        return iter(self.models)

    def __len__(self) -> int:
        return len(self.models)

    def __getitem__(self, position: int) -> SVC:
        return self.models[position]


def svc_path(X: Any, y: Any, Cs: Any, *, sample_weight: Any = None, **params: Any) -> Path:
    """Fit `SVC` at each C, from the smallest up, on one prepared copy of the data and each from the last solution.

    Parameters
    ----------
    X, y, sample_weight
        As for `SVC.fit`.
    Cs : array-like
        Positive numbers, in any order. ``float("inf")`` is the hard margin.
    **params
        Any other parameters of `SVC`.

    Returns
    -------
    Path
    """
    if np.ndim(Cs) != 1 or not len(Cs):
        raise ValueError(f"Cs must be a list of positive numbers. Got {Cs!r} instead.")
    models = [SVC(C=C, **params) for C in Cs]
    for model in models:
        check_parameters(model, model._rules)
    fit_in_turn(sorted(models, key=lambda model: model.C), "svc_path", X, y, sample_weight)
    margins = np.array([model.margin_ for model in models])
    slacks = np.array([of_each_pair(model.report_, "loss") / model.C for model in models])
    if margins.shape[1] == 1:
        margins, slacks = margins[:, 0], slacks[:, 0]
    return Path(np.array(Cs, dtype=float), models, margins, slacks, np.array([len(model.support_) for model in models]))
