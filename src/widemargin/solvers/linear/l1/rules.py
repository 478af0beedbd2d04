"""The rules that the loops of `proximal_newton` and of `compiled` both call."""

from typing import Any

import numpy as np

from widemargin.runtime.arrays import EPSILON
from widemargin.runtime.jit import also_compiled

HALVINGS = 60


@also_compiled
def kkt_violation(w: Any, dual_weights: Any, penalty: Any) -> Any:
    """How far each weight, or one, is from its optimality condition. It is negative for a zero with room to spare."""
    return np.abs(dual_weights - penalty * np.sign(w)) - penalty * (w == 0)


@also_compiled
def decreases_enough(trial: float, objective: float, promised: float, halvings: int) -> bool:
    """Armijo's rule, within rounding. `promised` is the change that the gradient foretells for the whole step."""
    return trial <= objective * (1 + 8 * EPSILON) + 0.01 * promised / (1 << halvings)
