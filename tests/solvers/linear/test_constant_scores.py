"""The test for a degenerate hyperplane, against trying every constant at which the loss has a kink."""

import numpy as np
import pytest

from widemargin.operators.features.storage import prepare
from widemargin.operators.parts import OnePart
from widemargin.runtime.threads import Threads
from widemargin.solvers.linear.degeneracy import is_degenerate, target_sums
from widemargin.solvers.linear.duals import DualPart
from widemargin.solvers.linear.problem import LinearProblem


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("regression", [True, False])
@pytest.mark.parametrize("seed", range(10))
def test_the_verdict_turns_at_the_loss_of_the_best_constant(seed, regression, fit_intercept):
    rng = np.random.default_rng(seed)
    cost, epsilon = rng.lognormal(size=50), 0.3 * regression
    target = rng.lognormal(sigma=3, size=50) if regression else np.where(rng.random(50) < 0.3, 1.0, -1.0)
    label = (0 * target if regression else target).astype(np.int8)
    constants = np.r_[target - epsilon, target + epsilon] if fit_intercept else np.zeros(1)
    residuals = target - constants[:, None]
    least = (np.maximum(np.abs(residuals) - epsilon if regression else label * residuals, 0) @ cost).min()

    features, problem = prepare(np.ones((50, 1)), Threads(), 1.0, False), LinearProblem(target, cost, label, epsilon)
    parts, form = OnePart(DualPart(features, problem)), problem.summary(features).form
    for loss in least * np.array([0.5, 1 - 1e-9, 1, 1.1]):
        verdict = is_degenerate(parts, form, parts.prefetch(target_sums), np.ones(2), loss, fit_intercept)
        assert verdict == (loss >= least)
