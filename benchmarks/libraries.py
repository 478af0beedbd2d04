"""One adapter for each library. Each builds an estimator with scikit-learn's interface, or None if it has none."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.case import Case
from benchmarks.datasets import scale_gamma
from benchmarks.linear_peers import BUILDERS
from widemargin.runtime.arrays import Array, Matrix

PEER_CACHE_MB = 8192


@dataclass(frozen=True)
class Library:
    build: Callable[[Case], Any]
    dtype: type | None = np.float64
    """None takes the rows as the case gives them."""
    as_csr: bool = False

    def convert(self, X: Matrix) -> Matrix:
        """The rows as this library likes them best. That is not timed."""
        X = sparse.csr_matrix(X) if self.as_csr else X
        return X if self.dtype is None else X.astype(self.dtype, copy=False)


def _ours(case: Case) -> Any:
    return getattr(import_module("widemargin"), case.estimator)(**case.parameters)


def _from_module(module: str) -> Callable[[Case], Any]:
    def build(case: Case) -> Any:
        if not hasattr(classes := import_module(module), case.estimator):
            return None
        model = getattr(classes, case.estimator)(**case.parameters)
        return model.set_params(cache_size=PEER_CACHE_MB) if "cache_size" in model.get_params() else model

    return build


class Libsvm:
    """The `libsvm-official` package, with the fitted attributes that the check reads."""

    def __init__(self, case: Case) -> None:
        self._api = import_module("libsvm.svmutil")
        self._form = ["SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR"].index(case.estimator)
        defaults = {"kernel": "rbf", "C": 1.0, "nu": 0.5, "epsilon": 0.1, "coef0": 0.0, "degree": 3}
        vars(self).update(defaults | case.parameters)
        self._given_gamma = case.parameters.get("gamma")

    def fit(self, X: Matrix, y: Array) -> "Libsvm":
        self.gamma = self._given_gamma or scale_gamma(X)
        options = "-s {_form} -c {C} -n {nu} -p {epsilon} -g {gamma} -r {coef0} -d {degree}".format(**vars(self))
        kernel = ["linear", "poly", "rbf", "sigmoid"].index(self.kernel)
        self._model = self._api.svm_train(y.astype(float), X, f"{options} -t {kernel} -m {PEER_CACHE_MB} -q")
        self._y = y
        return self

    def predict(self, X: Matrix) -> Array:
        return np.array(self._api.svm_predict([], sparse.csr_matrix(X), self._model, "-q")[0])

    @property
    def support_(self) -> Array:
        return np.array(self._model.get_sv_indices()) - 1

    @property
    def intercept_(self) -> Array:
        return np.array([-self._model.rho[0]])

    @property
    def dual_coef_(self) -> Array:
        stored = np.array(self._model.get_sv_coef()).T
        if self._form > 1:
            return stored
        # LIBSVM orders classes by first appearance, and scikit-learn sorts them.
        classes = np.unique(self._y)
        theirs = [self._model.get_labels().index(label) for label in classes]
        labels, ours = np.searchsorted(classes, self._y[self.support_]), np.zeros_like(stored)
        for pair in combinations(range(len(classes)), 2):
            for own, other in (pair, pair[::-1]):
                row = theirs[other] - (theirs[other] > theirs[own])
                ours[other - (other > own), labels == own] = stored[row, labels == own]
        return ours


LIBRARIES: dict[str, Library] = {
    "widemargin": Library(_ours, None),
    "intelex float32": Library(_from_module("sklearnex.svm"), np.float32),
    "intelex float64": Library(_from_module("sklearnex.svm")),
    "LIBSVM": Library(Libsvm),
    "scikit-learn": Library(_from_module("sklearn.svm")),
    "scikit-learn float32": Library(_from_module("sklearn.svm"), np.float32),
    **{name: Library(build, np.float32 if "Snap" in name else np.float64) for name, build in BUILDERS.items()},
}
LIBRARIES |= {f"{name}, CSR": replace(library, as_csr=True) for name, library in LIBRARIES.items()}
