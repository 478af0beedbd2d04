"""Whole fits and predictions on the GPU and on this machine's cores, from data in host memory."""

import time
from collections.abc import Callable

from benchmarks.datasets import Data, fashion, load
from benchmarks.gpu.reference import check_rbf
from widemargin import SVC

_CASES: list[tuple[str, float, float, Callable[[], Data]]] = [
    ("covtype, 0–1, 464,810 rows", 32, 32, lambda: load("covtype").unit_range().one_against_rest(2)),
    ("Fashion-MNIST, 10 classes", 10, 0.01, fashion),
    ("Fashion-MNIST, even against odd", 10, 0.01, lambda: fashion().even_against_odd()),
    ("adult", 1, 0.05, lambda: load("adult")),
    ("adult", 100, 0.5, lambda: load("adult")),
    ("letter, z, 26 classes", 16, 0.2, lambda: load("letter").standardised()),
    ("news20 as CSR, 20 classes", 10, 1, lambda: load("news20")),
]
_WARM_UP_ROWS, _REPEAT_SECONDS = 30_000, 3.0


def _best(call: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < _REPEAT_SECONDS and len(times) < 5:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def _timed(model: SVC, data: Data) -> tuple[float, float]:
    some = data.first(_WARM_UP_ROWS)
    model.fit(some.X, some.y).predict(data.X_test)
    return _best(lambda: model.fit(data.X, data.y)), _best(lambda: model.predict(data.X_test))


def report() -> bool:
    print("| case | C, gamma | GPU fit | CPU fit | ratio | GPU predict | CPU predict | violation | objectives differ |")
    print("|---|---|---|---|---|---|---|---|---|")
    passed = True
    for name, C, gamma, read in _CASES:
        try:
            data = read()
        except FileNotFoundError:
            print(f"| {name} | its data is missing |")
            continue
        gpu, cpu = (SVC(C=C, gamma=gamma, device=device) for device in ("cuda", "cpu"))
        (fit, predict), (cpu_fit, cpu_predict) = _timed(gpu, data), _timed(cpu, data)
        verdict = check_rbf(gpu, data.X, data.y)
        passed &= verdict.violation <= gpu.tol and gpu.report_.status == "converged"
        print(
            f"| {name} | {C}, {gamma} | {fit:.3g} | {cpu_fit:.3g} | {cpu_fit / fit:.1f}x | {predict:.2g} "
            f"| {cpu_predict:.2g} | {verdict.violation:.1e} | {abs(verdict.objective / cpu.report_.dual - 1):.0e} |"
        )
    return passed
