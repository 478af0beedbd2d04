"""`widemargin evaluate`."""

from widemargin.cli import options
from widemargin.cli.terminal import show_json, show_rows


@options.reads_data
def evaluate(
    model_file: options.ModelFile,
    data: options.DataFile,
    target: options.Truth = None,
    as_json: options.AsJson = False,
    jobs: options.Jobs = None,
    device: options.Device = "cpu",
    *,
    reading: options.Reading,
) -> None:
    """Score a model on a data file that has the true values."""
    from widemargin.cli.inputs import open_both, score_pieces
    from widemargin.cli.summary import score_rows

    model, pieces = open_both(model_file, data, reading, jobs, device)
    scores = score_pieces(model, pieces, target)
    if as_json:
        show_json({"task": model.target.task} | scores)
    else:
        show_rows(score_rows("", scores))
