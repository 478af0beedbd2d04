"""Newton's per-row state on a cluster. Each shard keeps the ordinary `Duals` and `Subproblem` for its own rows, and
the driver's stand-ins add up what they return, so that no message is longer than a Hessian.

Calls whose result is not needed wait, and travel with the next round.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise, starmap
from typing import Any, cast

import numpy as np

from widemargin.operators.cluster.rows import ShardedRows
from widemargin.operators.cluster.shard import Call, Shard
from widemargin.operators.features.products import Features
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.solvers.linear.certificate import Duals
from widemargin.solvers.linear.l2.newton import WIDEST_FACTOR, RowState, solve_by_newton
from widemargin.solvers.linear.l2.subproblem import Subproblem, rows_in_play
from widemargin.solvers.linear.problem import LinearProblem, Point, SolverState
from widemargin.solvers.linear.sharded_line import Grid, Traced, search_on_grids
from widemargin.solvers.linear.systems import Band, Factored, Iterative, cholesky, damped, solve_factored

SCREENED = np.empty(0, np.int64)


@dataclass
class ShardedFeatures:
    """What the solver asks of `Features` itself, and the way to the shards' parts: one for each block of rows."""

    rows: ShardedRows
    size: int
    width: int
    typical_square: float
    row_work: float
    outer_work: float = math.inf
    """No compiled burst can reach these rows."""
    typical_entries: Vector = field(init=False)
    _waiting: list[Call] = field(default_factory=list)

    @staticmethod
    def of(rows: ShardedRows, width: int, like: LinearProblem, held: Iterable[Any]) -> tuple[Features, LinearProblem]:
        """From what `hold` returned on each shard, the stand-ins for the features and the problem."""
        size, *sums = total(held).tolist()
        square, row_work, cost, unit = np.divide(sums, size).tolist()
        typical = replace(like, target=np.array([unit]), cost=np.array([cost]), side=like.side[:1])
        return cast(Features, ShardedFeatures(rows, int(size), width, square, row_work)), typical

    def later(self, method: Callable[..., Any], *given: Any) -> None:
        self._waiting.append((_on_parts, (method, *given)))

    def ask(self, method: Callable[..., Any], *given: Any) -> Any:
        """One round. The sum of all the parts' answers."""
        self.later(method, *given)
        calls, self._waiting = self._waiting, []
        return total(self.rows.ask([calls] * self.rows.shard_count))


@dataclass(frozen=True)
class Largest:
    """A number whose total is the largest."""

    value: float

    def __add__(self, other: "Largest") -> "Largest":
        return Largest(max(self.value, other.value))


def total(answers: Iterable[Any]) -> Any:
    """Add numbers, arrays, or tuples of them. None is the answer of no rows."""
    if not (given := [answer for answer in answers if answer is not None]):
        return None
    return tuple(map(total, zip(*given, strict=True))) if isinstance(given[0], tuple) else sum(given[1:], given[0])


def hold(
    shard: Shard, blocks: Sequence[Features], problem: LinearProblem, part: Callable[[Features, LinearProblem], Any]
) -> Vector:
    """Give each block its rows of the problem. Returns their number, and sums over them for `ShardedFeatures.of`."""
    spans = starmap(slice, pairwise(accumulate((block.size for block in blocks), initial=0)))
    shard.parts = [part(block, problem.take(span)) for block, span in zip(blocks, spans, strict=True)]
    sums = total(block.size * np.array([1, block.typical_square, block.row_work]) for block in blocks)
    return np.append(sums, [problem.cost.sum(), problem.unit * len(problem.cost)])


def _on_parts(shard: Shard, method: Callable[..., Any], *given: Any) -> Any:
    return total(method(part, *given) for part in shard.parts)


class BlockDuals:
    """What one block keeps for a `SummedDuals`."""

    def __init__(self, features: Features, problem: LinearProblem) -> None:
        self.features, self.duals = features, Duals(features, problem, None)

    def with_pull(self, method: Callable[..., Any], *given: Any) -> tuple[Any, Vector]:
        return method(self, *given), self.duals.pull

    def on_duals(self, name: str, *given: Any) -> Any:
        return getattr(self.duals, name)(*given)


class Part(BlockDuals):
    """One block's side of Newton's method. The driver names a residual by the w that it belongs to."""

    def __init__(self, features: Features, problem: LinearProblem) -> None:
        super().__init__(features, problem)
        self._system = Factored(features.size, features.width) if features.width <= WIDEST_FACTOR else None
        self._lower = np.tri(features.width if self._system else 0, dtype=bool)
        self._residuals: dict[bytes, Vector] = {}
        self._places: Indices | None = None

    def _residual(self, w: Vector) -> Vector:
        if (key := w.tobytes()) not in self._residuals:
            self._residuals[key] = self.duals.residual_at(w)
        return self._residuals[key]

    def on_rows(self, name: str, *given: Any) -> Any:
        return getattr(self._rows, name)(*given)

    def sums(self, w: Vector, excess: float, slack: float) -> tuple[float, float, Largest, Largest]:
        loss, gain, rising, falling = self.duals.sums(self._residual(w), excess, slack)
        return loss, gain, Largest(rising), Largest(-falling)

    def screen(self, w: Vector, sigma: float, earlier: Vector, reach: float) -> None:
        self.duals.residual = self._residual(w)
        self._places = rows_in_play(self.duals, sigma, self._residual(earlier), reach)

    def enter(self, w: Vector, sigma: float, screened: bool) -> tuple[int, Array]:
        self.duals.residual = self._residual(w)
        self._residuals = {w.tobytes(): self.duals.residual}
        self._rows = Traced(self.duals, sigma, self._places if screened else None)
        return self._hessian()

    def advance(self, step: float) -> tuple[tuple[int, float, float], tuple[int, Array]]:
        return self._rows.advance(step), self._hessian()

    def _hessian(self) -> tuple[int, Array]:
        """The size of the band, and the lower triangle of its Gram matrix or, for too many columns, the diagonal."""
        if self._system is None:
            self._band = Band(self._rows)
            return self._band.size, self._band.diagonal()
        self._system.update(self._rows)
        return int(np.count_nonzero(self._rows.regime & 1)), self._system.gram[self._lower]

    def band_product(self, v: Vector) -> Vector:
        return self._band.times(v)


class SummedDuals(Duals):
    """Its problem has one typical row in place of all, and it holds no shares."""

    def __init__(self, features: Features, problem: LinearProblem, share: Vector | None) -> None:
        self.features, self.problem, self.shards = features, problem, cast(ShardedFeatures, features)
        self.penalty, self.share = problem.penalty(features.width), np.empty(0)
        self.residual, self.pull = np.zeros((2, features.width))
        self._rebuilt, self.has_shares = 0, False

    def ask(self, method: Callable[..., Any], *given: Any) -> Any:
        """A round, which also brings Xᵀβ up to date."""
        answer, self.pull = self.shards.ask(BlockDuals.with_pull, method, *given)
        return answer

    def refresh(self) -> None:
        self.ask(BlockDuals.on_duals, "refresh")

    def residual_at(self, w: Vector) -> Vector:
        return w.copy()

    def sums(self, residual: Vector, excess: float, slack: float = 0.0) -> tuple[float, float, float, float]:
        loss, gain, rising, falling = self.ask(Part.sums, residual, excess, slack)
        return loss, gain, rising.value, -falling.value

    def _as_the_duals_have_it(self, w: Vector, search: SolverState) -> Vector:
        return w + self.penalty * (self.pull - w)

    def balance(self) -> None:
        if self.has_shares:
            self.shards.later(BlockDuals.on_duals, "spread", *self.shards.ask(BlockDuals.on_duals, "imbalance"))


class _Subproblem(Subproblem):
    duals: SummedDuals

    def __init__(self, duals: Duals, sigma: float, places: Indices | None) -> None:
        self._take_sigma(duals, sigma)
        self.cost, self.shards = duals.problem.cost, self.duals.shards
        self.band_size, self.hessian = self.duals.ask(Part.enter, duals.residual, sigma, places is not None)

    @property
    def has_band(self) -> bool:
        return bool(self.band_size)

    def aim(self, direction: Vector) -> None:
        self.shards.later(Part.on_rows, "aim", direction)

    def best_step(self, descent: float, curvature: float) -> float:
        def growths(grid: Grid) -> Any:
            return self.shards.ask(Part.on_rows, "growths", grid)

        return search_on_grids(growths, descent, curvature) or super().best_step(descent, curvature)

    def probe(self, step: float) -> tuple[float, float]:
        return self.shards.ask(Part.on_rows, "probe", step)  # type: ignore[no-any-return]

    def advance(self, step: float) -> tuple[int, float, float]:
        moves, (self.band_size, self.hessian) = self.duals.ask(Part.advance, step)
        return moves  # type: ignore[no-any-return]

    def commit(self) -> None:
        self.duals.has_shares = True
        self.shards.later(Part.on_rows, "commit")


class _Band(Band):
    def __init__(self, rows: Any) -> None:
        self._rows, self.size = rows, rows.band_size

    def diagonal(self) -> Vector:
        return np.array(self._rows.hessian)

    def times(self, v: Vector) -> Vector:
        return self._rows.shards.ask(Part.band_product, v)  # type: ignore[no-any-return]


class _Factored(Factored):
    def __init__(self, size: int, width: int) -> None:
        self.gram, self._lower = np.zeros((width, width)), np.tri(width, dtype=bool)

    def solve(self, rows: Any, right: Vector, search: SolverState) -> Vector:
        self.gram[self._lower] = rows.hessian
        return solve_factored(cholesky(self.gram, rows.sigma, damped(rows, rows.band_size)), right)


def _rows_in_play(duals: Duals, sigma: float, earlier: Vector, reach: float) -> Indices:
    cast(ShardedFeatures, duals.features).later(Part.screen, duals.residual, sigma, earlier, reach)
    return SCREENED


def solve(features: Features, problem: LinearProblem, search: SolverState, start: Vector | None) -> None:
    """As `solve_by_newton`, for the stand-ins of shards whose parts are `Part`s."""
    state = RowState(SummedDuals, _Subproblem, _rows_in_play, _Factored, Iterative(_Band))
    solve_by_newton(features, problem, search, None if start is None else Point(start, np.empty(0)), state)
