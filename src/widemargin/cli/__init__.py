"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

import atexit
import gc
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from widemargin import __version__
from widemargin.cli.commands import evaluate, explore, inspect, predict, train, warmup
from widemargin.cli.commands import report as report_command  # `report` here is the package of that name.
from widemargin.cli.libsvm import svm_predict, svm_scale, svm_train
from widemargin.cli.terminal import plain_messages

_OBJECTS_BETWEEN_COLLECTIONS = 100_000

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for _command in train.train, predict.predict, evaluate.evaluate, inspect.inspect, report_command.report:
    app.command(no_args_is_help=True)(_command)
app.command()(explore.explore)
app.command()(warmup.warmup)
# LIBSVM's flags, such as -w-1, fit no option parser, so these commands get their words as typed.
for _tool in svm_train.svm_train, svm_predict.svm_predict, svm_scale.svm_scale:
    app.command(context_settings={"ignore_unknown_options": True}, no_args_is_help=True)(_tool)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"widemargin {__version__}")
        raise typer.Exit


@app.callback()
def _widemargin(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Support vector machines, solved exactly and fast."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its status."""
    if arguments is None:
        # The libraries' objects live to the end. Searching them for garbage, at import and at exit, costs 0.5 s.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    with plain_messages():
        app(sys.argv[1:] if arguments is None else list(arguments), prog_name="widemargin")
