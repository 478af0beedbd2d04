"""What `svm-train`'s flags mean for an estimator, and the lines that it prints about the fit."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import clone

import widemargin
from widemargin.cli.libsvm.flags import Flags, number
from widemargin.cli.libsvm.results import laplace_lines, regression_figures
from widemargin.cli.terminal import shows_progress
from widemargin.io.libsvm.data import read_libsvm_data
from widemargin.io.libsvm.estimators import ESTIMATOR_OF, KERNEL_OF, from_estimator, whole_labels
from widemargin.io.libsvm.probabilities import ROWS_A_SIDE, density_marks
from widemargin.io.libsvm.rows import kernel_values, serial_numbers, used_indices
from widemargin.io.libsvm.text_model import KERNEL_TYPES, SVM_TYPES, TextModel
from widemargin.runtime.arrays import Indices, Vector
from widemargin.runtime.sparse_columns import select_columns
from widemargin.tables.folds import N_FOLDS, make_folds
from widemargin.tables.target import MOST_CLASSES

_AT_BOUND = 1 - 1e-9  # A coefficient from this share of its bound up is at the bound.


class Training:
    """One data file under one set of flags. The estimator sees each class as its place in LIBSVM's order."""

    def __init__(self, flags: Flags, path: str) -> None:
        self.svm_type = SVM_TYPES[flags.choice("s", 0, range(5))]
        kernel = KERNEL_OF[KERNEL_TYPES[flags.choice("t", 2, range(5))]]
        self.probability = bool(flags.choice("b", 0, range(2)))
        parameters = {
            "kernel": kernel,
            "degree": flags.choice("d", 3, range(2**31)),
            "coef0": flags.number("r", 0),
            "C": flags.number("c", 1),
            "nu": flags.number("n", 0.5),
            "epsilon": flags.number("p", 0.1),
            "cache_size": flags.number("m", 0) if "m" in flags.values else None,
            "tol": flags.number("e", 0.001),
            "shrinking": bool(flags.choice("h", 1, range(2))),
            "probability": self.probability,
            "verbose": shows_progress() and not {"q", "v"} & set(flags.values),
        }
        table, self.y = read_libsvm_data(path)
        self.serials = serial_numbers(table.matrix) if kernel == "precomputed" else None
        self.indices = used_indices(table.matrix)
        self.X = (
            select_columns(table.matrix, self.indices) if self.serials is None else kernel_values(table, self.serials)
        )
        self.labels = _labels_in_order(self.y, path) if self.svm_type.endswith("svc") else np.empty(0, dtype=np.int64)
        if len(self.labels):
            order = np.argsort(self.labels)
            self.y = order[np.searchsorted(self.labels, self.y, sorter=order)].astype(np.float64)
        parameters["gamma"] = flags.number("g", 0) or 1 / max(table.matrix.shape[1] - 1, 1)
        parameters["class_weight"] = self._class_weights(flags) or None
        self.estimator = getattr(widemargin, ESTIMATOR_OF[self.svm_type])()
        self.estimator.set_params(
            **{name: parameters[name] for name in self.estimator.get_params() & parameters.keys()}
        )

    def _class_weights(self, flags: Flags) -> dict[int, float]:
        """Several weights for one label are multiplied."""
        weights: dict[int, float] = {}
        for flag, values in flags.given:
            if not flag.startswith("w") or self.svm_type != "c_svc":
                continue
            if len(places := np.flatnonzero(self.labels == number(flag[1:], "The label in -wLABEL"))):
                place = int(places[0])
                weights[place] = weights.get(place, 1.0) * number(values[0], f"-{flag}")
            else:
                warnings.warn(f"-{flag} has no effect, as no row has the label {flag[1:]}.", stacklevel=2)
        return weights

    def fit(self) -> TextModel:
        model = replace(from_estimator(self.estimator.fit(self.X, self.y), self.indices), labels=self.labels)
        if self.serials is not None:
            model.vectors.data = self.serials[self.estimator.support_]
        if self.probability and model.is_regressor:
            # The mean error, without those beyond five standard deviations of the Laplace law that it gives.
            errors = np.abs(self.y - self._held_out_predictions(N_FOLDS))
            scale = errors[errors <= 5 * np.sqrt(2) * errors.mean()].mean()
            model = replace(model, probA=np.array([scale]))
        if self.probability and self.svm_type == "one_class":
            model = replace(model, prob_density_marks=self._density_marks(model.coefficients[0]))
        return model

    def _density_marks(self, coefficients: Vector) -> Vector:
        scores = self.estimator.decision_function(self.X)
        on_boundary = self.estimator.support_[coefficients < _AT_BOUND]
        scores[on_boundary] = 0
        if not len(marks := density_marks(scores)):
            warnings.warn(
                f"The model has no probabilities: they need {ROWS_A_SIDE} training rows on each side of the boundary. "
                "Give more rows, or move -n towards 0.5.",
                stacklevel=2,
            )
        return marks

    def cross_validation_result(self, n_folds: int) -> str:
        predicted = self._held_out_predictions(n_folds)
        if self.svm_type.endswith("svr"):
            return "\n".join(f"Cross Validation {figure}" for figure in regression_figures(predicted, self.y))
        return f"Cross Validation Accuracy = {100 * np.mean(predicted == self.y):g}%"

    def _held_out_predictions(self, n_folds: int) -> Vector:
        if len(self.y) < 2:
            raise ValueError("Cross-validation needs at least two rows.")
        strata = self.y.astype(np.int64) if len(self.labels) else np.zeros(len(self.y), dtype=np.int64)
        predicted = np.empty(len(self.y))
        for training, held_out in make_folds(np.arange(len(self.y)), strata, 0, n_folds):
            if len(self.labels) and np.ptp(strata[training]) == 0:
                predicted[held_out] = strata[training[0]]
                continue
            X = self.X if self.serials is None else self.X[:, training]
            model = clone(self.estimator).set_params(verbose=False).fit(X[training], self.y[training])
            if hasattr(model, "predict_proba"):
                predicted[held_out] = model.classes_[model.predict_proba(X[held_out]).argmax(axis=1)]
            else:
                predicted[held_out] = model.predict(X[held_out])
        return predicted

    def describe(self, model: TextModel) -> Iterator[str]:
        """The lines that LIBSVM prints about the model that `fit` made."""
        report = self.estimator.report_
        if model.is_regressor and model.has_probabilities:
            yield laplace_lines(f" {model.probA[0]:g}")
        if not model.is_classifier:
            yield from self._describe_problem(report, model.coefficients[0], model.rho[0], len(self.y), (1, 1))
            return
        ends, sizes = np.append(0, np.cumsum(model.nr_sv)), np.bincount(self.y.astype(np.int64))
        weights = getattr(self.estimator, "class_weight", None) or {}
        pairs = combinations(range(len(self.labels)), 2)
        for (i, j), part, rho in zip(pairs, report.pairs or [report], model.rho, strict=True):
            beta = np.append(
                model.coefficients[j - 1, ends[i] : ends[i + 1]], model.coefficients[i, ends[j] : ends[j + 1]]
            )
            yield from self._describe_problem(
                part, beta, rho, sizes[i] + sizes[j], (weights.get(i, 1), weights.get(j, 1))
            )
        yield f"Total nSV = {ends[-1]}"

    def _describe_problem(
        self, report: Any, beta: Vector, rho: float, n_rows: int, weights: tuple[float, float]
    ) -> Iterator[str]:
        estimator, total = self.estimator, np.abs(beta).sum()
        C = total / (estimator.nu * n_rows) if self.svm_type == "nu_svc" else getattr(estimator, "C", 1.0)
        yield f"optimization finished, #iter = {report.iterations}"
        if self.svm_type == "nu_svc":
            yield f"C = {C:f}"
        elif self.svm_type == "nu_svr":
            yield f"epsilon = {estimator.epsilon_:f}"
        elif self.svm_type in ("c_svc", "epsilon_svr") and weights[0] == weights[1]:
            yield f"nu = {total / (C * weights[0] * n_rows):f}"
        # LIBSVM prints the dual that it minimises: ½‖w‖² less a term that is linear in the coefficients.
        linear = total if self.svm_type == "c_svc" else 0.0
        if self.svm_type.endswith("svr"):
            linear = np.dot(self.y[estimator.support_], beta) - (
                self.svm_type == "epsilon_svr" and estimator.epsilon * total
            )
        yield f"obj = {report.norm - linear:f}, rho = {rho:f}"
        bounded = np.abs(beta) >= _AT_BOUND * C * np.where(beta > 0, *weights)
        yield f"nSV = {np.count_nonzero(beta)}, nBSV = {np.sum(bounded & (beta != 0))}"


def _labels_in_order(y: Vector, path: str) -> Indices:
    """By first appearance, except that +1 precedes −1. The order sets signs, probability columns and vote ties."""
    labels, first = np.unique(y, return_index=True)
    if len(labels) > MOST_CLASSES:
        raise ValueError(f"{path} has {len(labels):,} labels, and the limit is {MOST_CLASSES:,}. Regression is -s 3.")
    if len(labels) < 2:
        raise ValueError(f"{path} has only the label {labels[0]:g}. A one-class model is -s 2.")
    return whole_labels(labels[::-1] if labels.tolist() == [-1, 1] else labels[np.argsort(first)])
