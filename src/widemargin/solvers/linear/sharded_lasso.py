"""The L1 penalty on a cluster. Blocks keep the ordinary `Hinges`, and the driver names a slack by its w."""

import functools
from dataclasses import replace
from typing import Any, cast

import numpy as np

from widemargin.operators.features.products import Features
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.solvers.linear.certificate import Duals
from widemargin.solvers.linear.l1.proximal_newton import Hinges, excess_of, solve_lasso
from widemargin.solvers.linear.l1.subproblem import NARROW, REDUCTION, Model, on_gram
from widemargin.solvers.linear.l2.newton import WIDEST_FACTOR
from widemargin.solvers.linear.problem import LinearProblem, Point, SolverState
from widemargin.solvers.linear.sharded import BlockDuals, ShardedFeatures, SummedDuals


def solve(features: Features, problem: LinearProblem, search: SolverState, start: Vector | None) -> None:
    """As `solve_lasso`, for the stand-ins of shards whose parts are `LassoPart`s."""
    signed, cost = cast(ShardedFeatures, features).ask(LassoPart.costs)
    typical = replace(problem, target=np.array([signed / cost]))
    solve_lasso(features, typical, search, None if start is None else Point(start, np.empty(0)), _Hinges)


class LassoPart(BlockDuals):
    def __init__(self, features: Features, problem: LinearProblem) -> None:
        super().__init__(features, problem)
        rows = self._rows = Hinges(features, problem)
        self._slack = functools.lru_cache(2)(lambda w: rows.slack_at(np.frombuffer(w).copy()))

    def costs(self) -> tuple[float, float]:
        problem = self._rows.problem
        return float(problem.cost @ problem.target), float(problem.cost.sum())

    def at(self, name: str, w: Vector) -> Any:
        return getattr(self._rows, name)(self._slack(w.tobytes()))

    def set_duals(self, w: Vector) -> None:
        self.duals = self.at("duals", w)

    def dual_sums(self) -> tuple[float, float]:
        return self._rows.dual_sums(self.duals)

    def hessian(self, w: Vector, columns: Indices) -> Array:
        """The lower triangle, over `columns` and the constant."""
        stiffness = 2 * self._rows.problem.cost * (self._slack(w.tobytes()) > 0)
        if 2 * len(columns) < self.features.width:
            gram = self.features.select(columns).gram(stiffness)
        else:
            gram = self.features.gram(stiffness)[np.ix_(*[np.append(columns, -1)] * 2)]
        lower: Array = gram[np.tri(len(gram), dtype=bool)]
        return lower


class _Model(Model):
    def minimise(self, columns: Indices, violation: float, search: SolverState) -> Vector:
        if len(columns) > WIDEST_FACTOR:  # The others keep their weights, and have their turn in a later step.
            excess = excess_of(self.w, self.pull, self.penalty)[columns]
            columns = np.sort(columns[np.argpartition(excess, -WIDEST_FACTOR)[-WIDEST_FACTOR:]])
        entries, target = np.append(columns, len(self.w) - 1), self.w.copy()
        hessian, lower, weights = np.empty((len(entries),) * 2), np.tri(len(entries), dtype=bool), target[entries]
        hessian[lower] = hessian.T[lower] = cast(ShardedFeatures, self.features).ask(LassoPart.hessian, self.w, columns)
        wanted = REDUCTION * violation * (len(entries) > NARROW)
        on_gram(hessian, self.pull[entries], weights, self.penalty[entries], wanted, search)
        target[entries] = weights
        return target


class _Hinges(Hinges):
    model = _Model

    def __init__(self, features: Features, problem: LinearProblem) -> None:
        super().__init__(features, problem)
        shards = self._shards = cast(ShardedFeatures, features)
        self._loss = functools.lru_cache(2)(lambda w: shards.ask(LassoPart.at, "loss", np.frombuffer(w)))

    def slack_at(self, w: Vector, mostly_zero: bool = False) -> Vector:
        return w.copy()

    def loss(self, slack: Vector) -> float:
        return float(self._loss(slack.tobytes()))

    def duals(self, slack: Vector) -> Duals:
        duals = SummedDuals(self.features, self.problem, None)
        duals.ask(LassoPart.set_duals, slack)
        duals.has_shares = True
        return duals

    def dual_sums(self, duals: Duals) -> tuple[float, float]:
        return cast(SummedDuals, duals).ask(LassoPart.dual_sums)  # type: ignore[no-any-return]

    def reach(self, slack: Vector) -> tuple[float, Vector]:
        return self._shards.ask(LassoPart.at, "reach", slack)  # type: ignore[no-any-return]
