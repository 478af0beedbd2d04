"""`widemargin predict`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from widemargin.cli import options
from widemargin.cli.terminal import say

if TYPE_CHECKING:
    from widemargin.tables.model import PreparedModel

# Values computed at once. With many classes, each row has a score for every pair of them.
_VALUES_IN_A_BATCH = 2**24


@options.reads_data
def predict(
    model_file: options.ModelFile,
    data: options.DataFile,
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="CSV, TSV or Parquet; - for standard output.")
    ] = "-",
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    scores: Annotated[bool, Option("--scores", help="Add the decision scores.")] = False,
    jobs: options.Jobs = None,
    device: options.Device = "cpu",
    *,
    reading: options.Reading,
) -> None:
    """Write a prediction for each row of a data file."""
    from widemargin.cli.inputs import open_both
    from widemargin.io.files import check_writable
    from widemargin.io.tabular.predictions import check_format, writing_predictions
    from widemargin.tables.schema import UnseenValues
    from widemargin.tables.wording import count

    check_format(output)
    check_writable(output, model_file, data)
    model, pieces = open_both(model_file, data, reading, jobs, device, predicts=True)
    if proba and not hasattr(model.estimator, "predict_proba"):
        raise ValueError(f"{model_file} has no probabilities. Train a classifier with --probability to get them.")
    if scores and model.target.task == "regression":
        raise ValueError(f"{model_file} is a regression model, whose prediction is its score: leave out --scores.")
    unseen, n_rows = UnseenValues(), 0
    values_in_a_row = len(model.target.classes) ** 2 if proba or scores else 1
    batch = max(_VALUES_IN_A_BATCH // max(values_in_a_row, 1), 1)
    with writing_predictions(output, model) as write:
        for piece in pieces:
            features = model.features(piece, unseen)
            for start in range(0, len(piece), batch):
                rows = features[start : start + batch]
                write(model.answers(rows), _figures(model, rows, proba, scores))
            n_rows += len(piece)
        unseen.check()
    unseen.warn()
    if output != "-":
        say(f"Wrote {count(n_rows, 'prediction')} to {output}.")


def _figures(model: "PreparedModel", features: Any, proba: bool, scores: bool) -> dict[str, Any]:
    """The columns that follow the prediction."""
    labels = model.target.classes.values
    columns: dict[str, Any] = {}
    if proba:
        names = [f"probability_{label}" for label in labels]
        columns |= zip(names, model.estimator.predict_proba(features).T, strict=True)
    if scores:
        if hasattr(model.estimator, "decision_function_shape"):
            model.estimator.decision_function_shape = "ovr"
        values = model.estimator.decision_function(features).reshape(features.shape[0], -1)
        names = ["score"] if values.shape[1] == 1 else [f"score_{label}" for label in labels]
        columns |= zip(names, values.T, strict=True)
    return columns
