"""`widemargin evaluate`."""

from typing import Annotated

from typer import Option

from widemargin.cli import options
from widemargin.cli.terminal import show_json, show_rows


def evaluate(
    model_file: options.ModelFile,
    data: options.DataFile,
    target: Annotated[str | None, Option(metavar="COLUMN", help="The true values.  [default: as in training]")] = None,
    as_json: options.AsJson = False,
    jobs: options.Jobs = None,
    device: options.Device = "cpu",
    missing: options.Missing = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header_line: options.HeaderLine = None,
    sheet: options.Sheet = None,
) -> None:
    """Score a model on a data file that has the true values."""
    from widemargin.cli.inputs import open_both, score_pieces
    from widemargin.cli.summary import score_rows

    dialect = options.dialect_of(encoding, separator, decimal, header_line, sheet)
    model, pieces = open_both(model_file, data, dialect, missing, jobs, device)
    scores = score_pieces(model, pieces, target)
    if as_json:
        show_json({"task": model.target.task} | scores)
    else:
        show_rows(score_rows("", scores))
