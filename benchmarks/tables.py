"""Turn results into the tables of docs/performance.md."""

import math
from statistics import geometric_mean

from benchmarks.measure import Result

Results = dict[str, dict[str, Result]]  # By case, then by library.
OURS = "widemargin"
TOLERANCE = 1e-3
_FLOORS = {"values": "values / floor", "over_products": "time / products"}


def fastest_peer(results: dict[str, Result], measure: str) -> tuple[str, float]:
    times = {name: result[measure] for name, result in results.items() if name != OURS and measure in result}
    return min(times.items(), key=lambda item: item[1], default=("", math.nan))


def ratio(results: dict[str, Result], measure: str) -> float:
    return fastest_peer(results, measure)[1] / results[OURS].get(measure, math.nan)


def summary(title: str, cases: Results) -> str:
    """Our times and ratios, a row a case."""
    floors = _FLOORS if any("values" in results[OURS] for results in cases.values()) else {}
    rows = [
        [
            label,
            _seconds(results[OURS]["fit"]),
            "{} {}".format(fastest_peer(results, "fit")[0], _seconds(fastest_peer(results, "fit")[1])),
            f"**{ratio(results, 'fit'):.1f}x**",
            _seconds(results[OURS]["predict"]),
            f"{ratio(results, 'predict'):.1f}x",
            *(_number(results[OURS].get(name, math.nan), ".1f") for name in floors),
        ]
        for label, results in cases.items()
        if "fit" in results[OURS]
    ]
    means = [[ratio(results, measure) for results in cases.values()] for measure in ("fit", "predict")]
    fit, predict = (geometric_mean([value for value in mean if value > 0] or [math.nan]) for mean in means)
    rows.append(["geometric mean", "", "", f"**{fit:.1f}x**", "", f"{predict:.1f}x", *[""] * len(floors)])
    header = ["case", "fit, s", "fastest peer, s", "ratio", "predict, s", "ratio", *floors.values()]
    return f"### {title}\n\n" + table(header, rows)


def details(title: str, cases: Results) -> str:
    """Every library's figures."""
    header = ["case", "library", "fit, s", "predict, s", "objective", "KKT violation", "gap", "memory, MB"]
    rows = [
        [label if name == OURS else "", name, *_figures(result)]
        for label, results in cases.items()
        for name, result in results.items()
    ]
    return f"### {title}\n\n" + table(header, rows)


def _figures(result: Result) -> list[str]:
    if "fit" not in result:
        reason = f"over {_seconds(result['stopped'])}" if "stopped" in result else f"skipped: {result['skipped']}"
        return [reason, *[""] * 5]
    objective, violation, gap = (result.get(name, math.nan) for name in ("objective", "violation", "gap"))
    return [
        _seconds(result["fit"]),
        _seconds(result["predict"]),
        _number(objective, ".7g"),
        _number(violation, ".2g") + " †" * (violation > TOLERANCE),
        _number(gap, ".1g"),
        f"{result['memory']:.0f}",
    ]


def _number(value: float, style: str) -> str:
    return "–" if math.isnan(value) else format(value, style)


def _seconds(value: float) -> str:
    return _number(value, ".3g")


def table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def between_markers(page: str, name: str, body: str) -> str:
    """The page with a new body for one of its generated sections."""
    start, end = f"<!-- {name} -->", f"<!-- end of {name} -->"
    return f"{page[: page.index(start)]}{start}\n\n{body}\n{page[page.index(end) :]}"
