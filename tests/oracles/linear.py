"""Independent judges of linear models: objectives in extended precision, Clarabel, and seeded awkward problems."""

import clarabel
import numpy as np
from scipy import sparse

from widemargin import LinearSVC, LinearSVR

KINDS = {
    "hinge": (LinearSVC, {"loss": "hinge"}),
    "squared_hinge": (LinearSVC, {}),
    "l1": (LinearSVC, {"penalty": "l1"}),
    "crammer_singer": (LinearSVC, {"multi_class": "crammer_singer"}),
    "absolute": (LinearSVR, {}),
    "squared": (LinearSVR, {"loss": "squared_epsilon_insensitive"}),
}


def blob(n, d=2):
    y = np.where(np.arange(n) % 2, 1, -1)
    X = np.random.default_rng(0).normal(size=(n, d))
    X[:, 0] += y / 2
    return X, y


def make(kind, **parameters):
    estimator, fixed = KINDS[kind]
    return estimator(**fixed, **parameters)


def awkward(kind, seed, rows=(6, 20, 60, 200), columns=(1, 2, 5, 15, 40)):
    """A model, rows, targets and weights. Most seeds are badly scaled, far from the origin or degenerate."""
    rng = np.random.default_rng(seed)
    n, d = rng.choice(rows), rng.choice(columns)
    X = rng.normal(size=(n, d))
    if rng.random() < 0.3:
        X = np.round(X) * (rng.random((n, d)) < 0.5)
    noisy = X @ rng.normal(size=(d, 3)) + rng.choice([0, 0.3, 3]) * rng.normal(size=(n, 3))
    parameters = {"C": 10 ** rng.uniform(-3, 4)}
    if kind in ("absolute", "squared"):
        scale = rng.choice([1e-3, 1, 1, 1e3])
        y, parameters["epsilon"] = scale * (noisy[:, 0] + rng.choice([0, 100])), scale * rng.choice([0, 0.1, 1])
    else:
        classes = 3 if kind == "crammer_singer" else 2
        y = (noisy[:, :classes] + rng.choice([0, 2]) * np.arange(classes)).argmax(axis=1)
        y[:classes] = np.arange(classes) if len(set(y)) < classes else y[:classes]
    flaw = rng.choice(["none", "none", "scales", "scales", "large", "small", "shift", "time", "repeats", "outlier"])
    if flaw == "scales":
        X = X * 10 ** rng.uniform(-6, rng.choice([3, 9]), size=d)
    elif flaw in ("large", "small"):
        X = X * (1e4 if flaw == "large" else 1e-4)
    elif flaw == "shift":
        X = X + 1e6
    elif flaw == "time":
        X = np.column_stack([X, 1.7e9 + rng.uniform(0, 3e7, n)])
    elif flaw == "repeats":
        X = np.column_stack([X, X[:, :1], np.full(n, 7.0)])
        X[n // 2 :] = X[: n - n // 2]
    elif flaw == "outlier":
        X[0, 0] = 999999
    parameters |= [{}, {}, {}, {"fit_intercept": False}, {"intercept_scaling": 2.0}][rng.integers(5)]
    weights = np.ones(n) if rng.random() < 0.7 else 10 ** rng.uniform(-2, 2, n)
    return make(kind, **parameters), X, y, weights


def objective(model, X, y, weights=1.0, coef=None, intercept=None):
    """The model's primal objective, at its own hyperplanes unless others are given."""
    W = np.atleast_2d(model.coef_ if coef is None else coef).astype(np.longdouble)
    b = np.asarray(model.intercept_ if intercept is None else intercept, dtype=np.longdouble)
    scores = (X.toarray() if sparse.issparse(X) else np.asarray(X)).astype(np.longdouble) @ W.T + b
    if model.fit_intercept and model.intercept_scaling is not None:
        W = np.column_stack([W, b / model.intercept_scaling])
    power = 2 if model.loss.startswith("squared") else 1
    if isinstance(model, LinearSVR):
        losses = np.maximum(np.abs(y - scores[:, 0]) - model.epsilon, 0) ** power
    else:
        own = np.asarray(y)[:, None] == np.unique(y)[-len(W) :]
        if model.multi_class == "crammer_singer":
            losses = (scores + ~own).max(axis=1) - scores[own]
        else:
            losses = (np.maximum(1 - np.where(own, scores, -scores), 0) ** power).sum(axis=1)
    norm = np.abs(W).sum() if getattr(model, "penalty", "") == "l1" else (W**2).sum() / 2
    return float(norm + model.C * (weights * losses).sum())


def rounding(model, X, y, weights=1.0):
    """How much the objective can change when the weights and intercept are rounded to float64."""
    terms = (abs(X) @ np.abs(np.atleast_2d(model.coef_)).T + np.abs(model.intercept_)).sum(axis=1) + np.abs(y)
    return 1e-15 * model.C * float(np.sum(weights * terms))


def clarabel_optimum(model, X, y, weights=1.0):
    """The objective at Clarabel's answer: the optimum where it succeeds, and an upper bound on it always."""
    n, free = len(X), model.fit_intercept and model.intercept_scaling is None
    centre = np.median(X, axis=0) * free
    constant = (model.intercept_scaling or 1.0) * model.fit_intercept
    A = np.column_stack([X - centre, np.full(n, constant)])
    units = np.maximum(np.abs(A).mean(axis=0), 1.0)
    A, penalised = A / units, np.r_[np.ones(X.shape[1]), not free] / units
    joint, l1 = getattr(model, "multi_class", "") == "crammer_singer", getattr(model, "penalty", "") == "l1"
    planes, slack = len(set(y)) if joint else 1, -sparse.eye_array(n)
    if joint:  # Each row's slack covers each class's gain.
        own = np.eye(planes)[y]
        gains = [((np.eye(planes)[m] - own)[:, :, None] * A[:, None]).reshape(n, -1) for m in range(planes)]
        blocks, limits = [[gain, slack] for gain in gains], (own.T - 1).ravel()
    elif isinstance(model, LinearSVR):
        blocks = [[A, slack], [-A, slack], [0 * A, slack]]
        limits = np.r_[y + model.epsilon, model.epsilon - y, np.zeros(n)]
    else:
        blocks, limits = [[np.where(y == max(y), -1, 1)[:, None] * A, slack], [0 * A, slack]], np.repeat([-1.0, 0], n)
    costs, squared = model.C * weights * np.ones(n), model.loss.startswith("squared") and not joint
    quadratic = np.r_[np.tile(penalised**2, planes) * (not l1), 2 * costs * squared]
    linear = np.r_[np.zeros(planes * len(units)), costs * (not squared)]
    if l1:  # One more variable bounds the size of each weight.
        eye = sparse.eye_array(len(units))
        blocks = [[*block, None] for block in blocks] + [
            [sign * np.diag(penalised > 0), None, -eye] for sign in (1, -1)
        ]
        limits, linear = np.r_[limits, np.zeros(2 * len(units))], np.r_[linear, np.where(penalised, penalised, 1)]
        quadratic = np.r_[quadratic, np.zeros(len(units))]
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_abs, settings.tol_gap_rel, settings.tol_feas = False, 1e-13, 1e-11, 1e-11
    constraints = sparse.block_array(blocks, format="csc", dtype=np.float64)
    cones = [clarabel.NonnegativeConeT(len(limits))]
    solver = clarabel.DefaultSolver(sparse.diags_array(quadratic).tocsc(), linear, constraints, limits, cones, settings)
    W = np.reshape(solver.solve().x[: planes * len(units)], (planes, -1)) / units
    return objective(model, X, y, weights, W[:, :-1], constant * W[:, -1] - W[:, :-1] @ centre)
