"""Crammer and Singer's problem on a cluster. Blocks keep their blame, and the driver names gains by their W."""

from typing import Any, cast

import numpy as np

from widemargin.operators.features.products import Features
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.solvers.linear.crammer_singer.newton import WIDEST_FACTOR, solve_by_newton
from widemargin.solvers.linear.crammer_singer.problem import CrammerSinger
from widemargin.solvers.linear.crammer_singer.subproblem import Springs, Subproblem, rows_in_play
from widemargin.solvers.linear.problem import LinearProblem, SolverState
from widemargin.solvers.linear.sharded import SCREENED, Largest, ShardedFeatures

_ELSEWHERE = np.empty(0)


def solve(n_classes: int, features: Features, problem: LinearProblem, search: SolverState, start: Array | None) -> None:
    """For the stand-ins of shards whose parts are `JointPart`s. Leaves the best point found in `search`."""
    shards = cast(ShardedFeatures, features)
    squares, cheapest = shards.ask(JointPart.facts)
    shards.typical_entries = np.sqrt(squares / shards.size)
    # Two rows, whose costs have the least and the mean of all.
    cost = np.array([-cheapest.value, 2 * problem.cost[0] + cheapest.value])
    joint = _Multiclass(features, np.zeros(2, np.int64), n_classes, cost, problem.free_intercept)
    for W in [joint.origin.w] if start is None else [joint.origin.w, start]:
        joint.certify(W, joint.origin.share, search)
    solve_by_newton(joint, search, search.point, _Subproblem, _rows_in_play)


class JointPart:
    """One block's side. The targets of its problem are the labels."""

    def __init__(self, n_classes: int, features: Features, problem: LinearProblem) -> None:
        self.features, labels = features, problem.target.astype(np.int64)
        self._problem = CrammerSinger(features, labels, n_classes, problem.cost, problem.free_intercept)
        self._blame = self._problem.origin.share
        self._gains: dict[bytes, Array] = {}
        self._places: Indices | None = None

    def facts(self) -> tuple[Vector, Largest]:
        return self.features.size * self.features.typical_entries**2, Largest(-self._problem.cost.min())

    def measure(self, W: Array) -> tuple[float, Largest, Array]:
        self._gains[W.tobytes()], self._worst, loss, violation, flows = self._problem.measure(W, self._blame)
        return loss, Largest(violation), flows

    def stretched_loss(self, excess: float) -> float:
        return self._problem.stretched_loss(self._worst, excess)

    def dual_sums(self, scales: Vector | None) -> tuple[float, Array]:
        return self._problem.dual_sums(self._blame, scales)

    def screen(self, W: Array, earlier: Array, reach: float) -> None:
        gains = self._gains[W.tobytes()], self._gains[earlier.tobytes()]
        self._places = rows_in_play(self._problem, self._blame, *gains, reach)

    def enter(self, W: Array, sigma: float, screened: bool) -> tuple[Array, Array, Array]:
        gains = self._gains[W.tobytes()]
        self._gains = {W.tobytes(): gains}
        self._rows = Subproblem(self._problem, self._blame, gains, sigma, self._places if screened else None)
        return self._derivatives()

    def on_rows(self, name: str, *given: Any) -> Any:
        return getattr(self._rows, name)(*given)

    def advance(self, step: float) -> tuple[tuple[float, float], tuple[Array, Array, Array]]:
        return self._rows.advance(step), self._derivatives()

    def _derivatives(self) -> tuple[Array, Array, Array]:
        """The pull, how many rows each class shares, and the Hessian's lower triangle or mean diagonal."""
        springs, pull = self._rows.springs(), self._rows.pull()
        self._springs, narrow = springs, pull.size <= WIDEST_FACTOR
        hessian = springs.matrix()[np.tri(pull.size, dtype=bool)] if narrow else springs.mean_diagonal()
        return pull, springs.sharing.sum(axis=0), hessian

    def times(self, V: Array) -> Array:
        return self._springs.times(V)

    def commit(self) -> None:
        self._blame = self._rows.all_blame()


class _Multiclass(CrammerSinger):
    @property
    def shards(self) -> ShardedFeatures:
        return cast(ShardedFeatures, self.features)

    def measure(self, W: Array, blame: Array) -> tuple[Array, Vector, float, float, Array]:
        loss, violation, flows = self.shards.ask(JointPart.measure, W)
        return W, _ELSEWHERE, loss, violation.value, flows

    def stretched_loss(self, worst: Vector, excess: float) -> float:
        return float(self.shards.ask(JointPart.stretched_loss, excess))

    def dual_sums(self, blame: Array, scales: Vector | None) -> tuple[float, Array]:
        return self.shards.ask(JointPart.dual_sums, scales)  # type: ignore[no-any-return]


class _Subproblem(Subproblem):
    def __init__(self, whole: CrammerSinger, blame: Array, gains: Array, sigma: float, places: Indices | None) -> None:
        self.sigma, self._shards = sigma, cast(ShardedFeatures, whole.features)
        self._pull, self._shared, self._hessian = self._shards.ask(JointPart.enter, gains, sigma, places is not None)

    def pull(self) -> Array:
        return self._pull  # type: ignore[no-any-return]

    def aim(self, direction: Array) -> None:
        self._shards.later(JointPart.on_rows, "aim", direction)

    def probe(self, step: float) -> tuple[float, float]:
        return self._shards.ask(JointPart.on_rows, "probe", step)  # type: ignore[no-any-return]

    def advance(self, step: float) -> tuple[float, float]:
        moves, (self._pull, self._shared, self._hessian) = self._shards.ask(JointPart.advance, step)
        return moves  # type: ignore[no-any-return]

    def springs(self) -> Springs:
        return _Springs(cast(Features, self._shards), self._shared[None], np.empty(0, np.int64), self._hessian)

    def all_blame(self) -> Array:
        self._shards.later(JointPart.commit)
        return _ELSEWHERE


class _Springs(Springs):
    """One row stands for the band, and `stiffness` is the shards' Hessian."""

    def matrix(self) -> Array:
        size = self.sharing.shape[1] * self.band.width
        matrix = np.zeros((size, size))
        matrix[np.tri(size, dtype=bool)] = self.stiffness
        return matrix

    def times(self, V: Array) -> Array:
        return cast(ShardedFeatures, self.band).ask(JointPart.times, V)  # type: ignore[no-any-return]

    def mean_diagonal(self) -> Vector:
        return self.stiffness


def _rows_in_play(problem: CrammerSinger, blame: Array, gains: Array, earlier: Array, reach: float) -> Indices:
    cast(ShardedFeatures, problem.features).later(JointPart.screen, gains, earlier, reach)
    return SCREENED
