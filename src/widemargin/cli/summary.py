"""What `train`, `evaluate` and `inspect` print: as plain values for JSON, and as rows for people."""

from typing import Any

import numpy as np

from widemargin.operators.kernel.functions import WITHOUT_GAMMA
from widemargin.tables.model import PreparedModel
from widemargin.tables.schema import Column, Schema, SparseSchema
from widemargin.tables.scores import METRICS
from widemargin.tables.wording import count, listing

Rows = list[list[str]]
_METRIC_NAMES = {"accuracy": "accuracy", "rmse": "RMSE", "inlier_share": "share of inliers"}
_MOST_CLASSES_SHOWN = 50


def describe(model: PreparedModel) -> dict[str, Any]:
    fitted = model.estimator
    cv, report = model.training.get("cv") or {}, getattr(fitted, "report_", None)
    margins = np.ravel(getattr(fitted, "margin_", ())).tolist()
    certificate = ("status", "gap", "violation", "primal", "dual", "iterations", "seconds")
    return {
        "task": model.target.task,
        "target": model.target.name,
        "classes": model.target.classes.values or None,
        "rows": model.training.get("rows"),
        "features": model.encoder.width,
        "metric": METRICS[model.target.task],
        "cv_score": cv.get("score"),
        "cv": cv or None,
        "estimator": type(fitted).__name__,
        "parameters": _parameters(fitted, model.target_spread),
        "probability": hasattr(fitted, "predict_proba"),
        "margin": min(margins, default=None),
        "support_vectors": len(fitted.support_) if hasattr(fitted, "support_") else None,
        "report": report and {name: np.asarray(getattr(report, name)).item() for name in certificate},
        "columns": list(map(_describe_column, model.schema.columns)) if isinstance(model.schema, Schema) else None,
    }


def _parameters(estimator: Any, target_spread: float) -> dict[str, Any]:
    """Those that shape this model, with epsilon in the target's units."""
    given = estimator.get_params() | getattr(estimator, "kernel_params_", {})
    kernel = given.get("kernel", "linear")
    names = ["C", "nu", "budget", "epsilon", "loss", "penalty"]
    names += {"poly": ["degree", "coef0"], "sigmoid": ["coef0"]}.get(kernel, [])
    parameters = {"kernel": kernel} | {name: given[name] for name in names if given.get(name) is not None}
    if kernel not in (*WITHOUT_GAMMA, "precomputed"):
        parameters["gamma"] = float(estimator.gamma_)
    if "epsilon" in parameters:
        parameters["epsilon"] *= target_spread
    return parameters


def _describe_column(column: Column) -> dict[str, Any]:
    categories = column.categories and column.categories.values
    left_out = column.reason or None
    return {
        "name": column.name,
        "type": column.kind,
        "categories": categories,
        "blanks": column.blanks,
        "left_out": left_out,
    }


def preparation_notes(schema: Schema | SparseSchema, scale: bool) -> list[str]:
    """What is done to the columns, in a few lines."""
    if isinstance(schema, SparseSchema):
        return [f"Features: {len(schema.indices):,} indices in use, kept sparse."]
    numbers = [column for column in schema.used if column.categories is None]
    groups = {
        "Numbers, scaled" if scale else "Numbers": numbers,
        "Durations, in seconds": [column for column in numbers if column.kind == "duration"],
        "Read without the unit after each number": [column for column in numbers if column.unit],
        "Blanks filled with the median, and flagged": [column for column in numbers if column.blanks],
        "Categories": [column for column in schema.used if column.categories is not None],
    }
    for column in schema.columns:
        if column.kind == "unused":
            undo = "" if column.reason in ("dropped", "blank", "one value") else "; --keep uses it"
            groups.setdefault(f"Left out ({column.reason}{undo})", []).append(column)
    return [f"{title}: {listing([column.name for column in group])}." for title, group in groups.items() if group]


def score_rows(title: str, scores: dict[str, Any]) -> Rows:
    beside = "" if scores["baseline"] is None else f"constant guess {_figure(scores, 'baseline')}; "
    folds = f" in {scores['folds']} folds" if "folds" in scores else ""
    heading = f"{title} {_METRIC_NAMES[scores['metric']]}".strip()
    rows = [[heading, f"{_figure(scores, 'score')}  ({beside}{count(scores['rows'], 'row')}{folds})"]]
    if "mae" in scores:
        rows.append(["  mean absolute error", _figure(scores, "mae")])
    if scores.get("r2") is not None:
        rows.append(["  R squared", f"{scores['r2']:.4f}"])
    recall = list(scores.get("recall", {}).items())
    if len(recall) > _MOST_CLASSES_SHOWN:
        recall = sorted(recall, key=lambda item: item[1])[:_MOST_CLASSES_SHOWN]
        rows.append(["  recall", f"the worst {len(recall)} classes; --json lists all"])
    for label, share in recall:
        rows.append([f"  recall of {label[:40]}", f"{share:.4f}  ({count(scores['class_rows'][label], 'row')})"])
    return rows


def _figure(scores: dict[str, Any], name: str) -> str:
    return f"{scores[name]:.5g}" if scores["metric"] == "rmse" else f"{scores[name]:.4f}"


def model_rows(facts: dict[str, Any]) -> Rows:
    task = facts["task"] + (f" of {facts['target']}" if facts["target"] else "")
    settings = [
        f"{name}={value if isinstance(value, str) else f'{value:.6g}'}" for name, value in facts["parameters"].items()
    ]
    rows = [
        ["task", task + (f", {len(facts['classes']):,} classes" if facts["classes"] else "")],
        [
            "model",
            f"{facts['estimator']}({', '.join(settings)})" + (", with probabilities" if facts["probability"] else ""),
        ],
        ["features", f"{facts['features']:,}"],
    ]
    if facts["cv"]:
        rows += score_rows("cross-validated", facts["cv"])
    if facts["margin"] is not None:
        rows.append(
            ["margin", f"{facts['margin']:.4g}" + ("  (the narrowest)" if len(facts["classes"] or ()) > 2 else "")]
        )
    if facts["support_vectors"] is not None:
        rows.append(
            [
                "support vectors",
                f"{facts['support_vectors']:,}" + (f" of {facts['rows']:,} rows" if facts["rows"] else ""),
            ]
        )
    if report := facts["report"]:
        gap = "none for this kernel" if report["gap"] is None else f"{report['gap']:.2g}"
        rows.append(["duality gap", f"{gap}  ({report['status']}; KKT violation {report['violation']:.2g})"])
    return rows


def column_rows(facts: dict[str, Any]) -> Rows:
    rows = []
    for column in facts["columns"] or ():
        details = [f"left out: {column['left_out']}" if column["left_out"] else column["type"]]
        details += [listing(column["categories"], 6)] if column["categories"] else []
        details += [count(column["blanks"], "blank")] if column["blanks"] and not column["left_out"] else []
        rows.append([f"  {column['name'][:40]}", "; ".join(details)])
    return [["columns"], *rows] if rows else []
