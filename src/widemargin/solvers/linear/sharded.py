"""Newton's per-row state on a cluster. Each shard keeps the ordinary `Duals` and `Subproblem` for its own rows, and
the driver's stand-ins add up what they return, so that no message is longer than a Hessian.

Calls whose result is not needed wait, and travel with the next round.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from widemargin.operators.cluster.rows import ShardedRows
from widemargin.operators.cluster.shard import Call, Shard
from widemargin.operators.features import Features
from widemargin.runtime.arrays import Array, Indices, Vector
from widemargin.solvers.linear.certificate import Duals
from widemargin.solvers.linear.line_search import search_in_batches
from widemargin.solvers.linear.newton import WIDEST_FACTOR, RowState
from widemargin.solvers.linear.problem import LinearProblem, Search
from widemargin.solvers.linear.subproblem import Subproblem, rows_in_play
from widemargin.solvers.linear.systems import Band, Factored, Iterative, cholesky, damped, solve_factored

_SCREENED = np.empty(0, np.int64)


@dataclass
class ShardedFeatures:
    """What the solver asks of `Features` itself, and the way to the shards' `Part`s."""

    rows: ShardedRows
    size: int
    width: int
    typical_square: float
    row_work: float
    pull: Vector = field(init=False)
    """Xᵀβ, which every round brings up to date."""
    _waiting: list[Call] = field(default_factory=list)

    def later(self, method: Callable[..., Any], *given: Any) -> None:
        self._waiting.append((_on_part, (method, *given)))

    def ask(self, method: Callable[..., Any], *given: Any) -> list[Any]:
        """One round. The answers of the shards that have any rows with a cost."""
        self.later(method, *given)
        calls, self._waiting = self._waiting, []
        answers, pulls = zip(*filter(None, self.rows.ask([calls] * self.rows.shard_count)), strict=True)
        self.pull = np.sum(pulls, axis=0)
        return list(answers)


def _on_part(shard: Shard, method: Callable[..., Any], *given: Any) -> tuple[Any, Vector] | None:
    part = shard.state
    return None if part is None else (method(part, *given), part.duals.pull)


class Part:
    """One shard's side. The driver names a residual by the w that it belongs to."""

    def __init__(self, features: Features, problem: LinearProblem) -> None:
        self.duals = Duals(features, problem, None)
        self._system = Factored(features.size, features.width) if features.width <= WIDEST_FACTOR else None
        self._residuals: dict[bytes, Vector] = {}
        self._places: Indices | None = None

    def _residual(self, w: Vector) -> Vector:
        if (key := w.tobytes()) not in self._residuals:
            self._residuals[key] = self.duals.residual_at(w)
        return self._residuals[key]

    def on_duals(self, name: str, *given: Any) -> Any:
        return getattr(self.duals, name)(*given)

    def on_rows(self, name: str, *given: Any) -> Any:
        return getattr(self._rows, name)(*given)

    def sums(self, w: Vector, excess: float, slack: float) -> tuple[float, float, float, float]:
        return self.duals.sums(self._residual(w), excess, slack)

    def screen(self, w: Vector, sigma: float, earlier: Vector, reach: float) -> None:
        self.duals.residual = self._residual(w)
        self._places = rows_in_play(self.duals, sigma, self._residual(earlier), reach)

    def enter(self, w: Vector, sigma: float, screened: bool) -> tuple[int, Array]:
        self.duals.residual = self._residual(w)
        self._residuals = {w.tobytes(): self.duals.residual}
        self._rows = Subproblem(self.duals, sigma, self._places if screened else None)
        return self._hessian()

    def growths(self, steps: Vector) -> list[float]:
        return [self._rows.probe(step)[0] for step in steps.tolist()]

    def advance(self, step: float) -> tuple[tuple[int, float, float], tuple[int, Array]]:
        return self._rows.advance(step), self._hessian()

    def _hessian(self) -> tuple[int, Array]:
        """The size of the band, and the lower triangle of its Gram matrix or, for too many columns, the diagonal."""
        if self._system is None:
            self._band = Band(self._rows)
            return self._band.size, self._band.diagonal()
        self._system.update(self._rows)
        return int(np.count_nonzero(self._rows.regime & 1)), self._system.gram[
            np.tri(self.duals.features.width, dtype=bool)
        ]

    def band_product(self, v: Vector) -> Vector:
        return self._band.times(v)


class _Duals(Duals):
    """Its problem has one typical row in place of all, and it holds no shares."""

    def __init__(self, features: Features, problem: LinearProblem, share: Vector | None) -> None:
        self.features, self.problem, self.shards = features, problem, cast(ShardedFeatures, features)
        self.penalty, self.share = problem.penalty(features.width), np.empty(0)
        self.residual, self._rebuilt = np.zeros(features.width), 0

    @property
    def pull(self) -> Vector:  # type: ignore[override]
        return self.shards.pull

    def refresh(self) -> None:
        self.shards.ask(Part.on_duals, "refresh")

    def residual_at(self, w: Vector) -> Vector:
        return w.copy()

    def sums(self, residual: Vector, excess: float, slack: float = 0.0) -> tuple[float, float, float, float]:
        loss, gain, rising, falling = zip(*self.shards.ask(Part.sums, residual, excess, slack), strict=True)
        return sum(loss), sum(gain), max(rising), min(falling)

    def balance(self) -> None:
        totals = np.sum(self.shards.ask(Part.on_duals, "imbalance"), axis=0)
        self.shards.later(Part.on_duals, "spread", *totals.tolist())


class _Subproblem(Subproblem):
    def __init__(self, duals: Duals, sigma: float, places: Indices | None) -> None:
        self._take_sigma(duals, sigma)
        self.cost, self.shards = duals.problem.cost, cast(ShardedFeatures, duals.features)
        self._add(self.shards.ask(Part.enter, duals.residual, sigma, places is not None))

    def _add(self, hessians: Any) -> None:
        self.band_size, self.hessian = map(sum, zip(*hessians, strict=True))

    @property
    def has_band(self) -> bool:
        return bool(self.band_size)

    def aim(self, direction: Vector) -> None:
        self.shards.later(Part.on_rows, "aim", direction)

    def best_step(self, descent: float, curvature: float) -> float:
        def growths(steps: Vector) -> Any:
            return np.sum(self.shards.ask(Part.growths, steps), axis=0)

        # A squared loss is smooth, and its first probe is nearly always the last.
        step = None if self.exact else search_in_batches(growths, descent, curvature)
        return step or super().best_step(descent, curvature)

    def probe(self, step: float) -> tuple[float, float]:
        growth, curvature = zip(*self.shards.ask(Part.on_rows, "probe", step), strict=True)
        return sum(growth), sum(curvature)

    def advance(self, step: float) -> tuple[int, float, float]:
        moves, hessians = zip(*self.shards.ask(Part.advance, step), strict=True)
        self._add(hessians)
        crossed, distance, mass = zip(*moves, strict=True)
        return sum(crossed), sum(distance), sum(mass)

    def commit(self) -> None:
        self.shards.later(Part.on_rows, "commit")


class _Band(Band):
    def __init__(self, rows: Any) -> None:
        self._rows, self.size = rows, rows.band_size

    def diagonal(self) -> Vector:
        return np.array(self._rows.hessian)

    def times(self, v: Vector) -> Vector:
        return np.sum(self._rows.shards.ask(Part.band_product, v), axis=0)  # type: ignore[no-any-return]


class _Factored(Factored):
    def __init__(self, size: int, width: int) -> None:
        self.gram, self._lower = np.zeros((width, width)), np.tri(width, dtype=bool)

    def solve(self, rows: Any, right: Vector, search: Search) -> Vector:
        self.gram[self._lower] = rows.hessian
        return solve_factored(cholesky(self.gram, rows.sigma, damped(rows, rows.band_size)), right)


def _rows_in_play(duals: Duals, sigma: float, earlier: Vector, reach: float) -> Indices:
    cast(ShardedFeatures, duals.features).later(Part.screen, duals.residual, sigma, earlier, reach)
    return _SCREENED


ON_SHARDS = RowState(_Duals, _Subproblem, _rows_in_play, _Factored, Iterative(_Band))
