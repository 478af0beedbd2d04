"""`widemargin predict`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from widemargin.cli import options
from widemargin.cli.terminal import say

if TYPE_CHECKING:
    from widemargin.tables.model import PreparedModel


@options.reads_data
def predict(
    model_file: options.ModelFile,
    data: options.DataFile,
    output: Annotated[
        str, Option("--output", "-o", metavar="OUT.csv", help="Where to write; - for standard output.")
    ] = "-",
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    scores: Annotated[bool, Option("--scores", help="Add the decision scores.")] = False,
    jobs: options.Jobs = None,
    device: options.Device = "cpu",
    *,
    reading: options.Reading,
) -> None:
    """Write a prediction for each row of a data file, as CSV."""
    from widemargin.cli.inputs import open_both
    from widemargin.io.files import check_writable, replacing
    from widemargin.io.predictions import write_header, write_rows
    from widemargin.tables.schema import Novelties
    from widemargin.tables.table import count

    check_writable(output, model_file, data)
    model, pieces = open_both(model_file, data, reading, jobs, device)
    if proba and not hasattr(model.estimator, "predict_proba"):
        raise ValueError(f"{model_file} has no probabilities. Train a classifier with --probability to get them.")
    if scores and model.target.task == "regression":
        raise ValueError(f"{model_file} is a regression model, whose prediction is its score: leave out --scores.")
    novelties, n_rows = Novelties(), 0
    with replacing(output) as stream:
        for piece in pieces:
            columns = _columns(model, model.features(piece, novelties), proba, scores)
            if not n_rows:
                write_header(stream, columns)
            write_rows(stream, columns.values())
            n_rows += len(piece)
    novelties.warn()
    if output != "-":
        say(f"Wrote {count(n_rows, 'prediction')} to {output}.")


def _columns(model: "PreparedModel", features: Any, proba: bool, scores: bool) -> dict[str, Any]:
    from widemargin.io.predictions import label_cells, number_cells

    labels, answers = model.target.classes.values, model.answers(features)
    columns = {"prediction": label_cells(labels, answers.astype(int)) if labels else number_cells(answers)}
    if proba:
        names = [f"probability_{label}" for label in labels]
        columns |= zip(names, map(number_cells, model.estimator.predict_proba(features).T), strict=True)
    if scores:
        if hasattr(model.estimator, "decision_function_shape"):
            model.estimator.decision_function_shape = "ovr"
        values = model.estimator.decision_function(features).reshape(len(answers), -1)
        names = ["score"] if values.shape[1] == 1 else [f"score_{label}" for label in labels]
        columns |= zip(names, map(number_cells, values.T), strict=True)
    return columns
