"""`widemargin inspect`."""

from widemargin.cli import options
from widemargin.cli.terminal import show_json, show_rows


def inspect(model_file: options.ModelFile, as_json: options.AsJson = False) -> None:
    """Show a model's parameters, scores and columns."""
    from widemargin.cli.inputs import load_prepared
    from widemargin.cli.summary import column_rows, describe, model_rows

    facts = describe(load_prepared(model_file))
    if facts["report"] and not facts["report"]["seconds"]:  # Model files hold no timings.
        facts["report"]["seconds"] = None
    if as_json:
        show_json(facts)
    else:
        show_rows(model_rows(facts) + column_rows(facts))
