"""`widemargin report`."""

from typing import Annotated

from typer import Option

from widemargin.cli import options
from widemargin.cli.terminal import say


@options.reads_data
def report(
    model_file: options.ModelFile,
    data: options.DataFile,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="Where to write the page.")] = "report.html",
    target: options.Truth = None,
    jobs: options.Jobs = None,
    *,
    reading: options.Reading,
) -> None:
    """Explain a model on a data file, in one HTML page."""
    from widemargin.cli.inputs import open_both, score_pieces
    from widemargin.cli.report.page import write_report
    from widemargin.cli.report.rows import examples_of
    from widemargin.io.files import check_writable

    check_writable(output, model_file, data)
    model, stream = open_both(model_file, data, reading, jobs)
    pieces = list(stream)
    scores = score_pieces(model, pieces, target)
    write_report(output, model, examples_of(model, pieces, target), data, (data, scores))
    say(f"Wrote the report to {output}.")
