"""`widemargin train`."""

import math
import re
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import BadParameter, Option

from widemargin.cli import options
from widemargin.cli.terminal import say, show_json, show_rows, shows_progress

if TYPE_CHECKING:
    from widemargin.tables.examples import Examples

Kernel = Literal["rbf", "linear", "poly", "sigmoid", "laplacian", "chi2", "tanimoto"]
_DATA_SUFFIXES = re.compile(
    r"(\.(csv|tsv|txt|data?|xls.?|ods|parquet|arff|(lib)?svm|gz|bz2|xz|zst|zip))+$", re.IGNORECASE
)


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise BadParameter(f"{value:g} is not a positive number.")
    return value


def _amount(*names: str, help: str) -> Any:
    return Option(*names, metavar="X", callback=_positive, help=help)


def _columns(help: str) -> Any:
    return Option(metavar="COLUMNS", help=f"{help} Repeatable, or with commas.")


@options.reads_data
def train(
    data: options.DataFile,
    target: Annotated[str | None, Option(metavar="COLUMN", help="The column to predict: a name or a number.")] = None,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="MODEL", help="Where to save.  [default: DATA's name, as .wm]")
    ] = None,
    task: Annotated[Literal["classification", "regression"] | None, Option(help="[default: from the target]")] = None,
    test: Annotated[str | None, Option(metavar="FILE", help="Also score the model on this file.")] = None,
    report: Annotated[str | None, Option(metavar="FILE", help="Also explain the model in this HTML page.")] = None,
    drop: Annotated[list[str] | None, _columns("Leave these out.")] = None,
    keep: Annotated[list[str] | None, _columns("Use these, though they look like identifiers, text or dates.")] = None,
    categorical: Annotated[list[str] | None, _columns("Read these as categories, even if they are numbers.")] = None,
    match_case: Annotated[bool, Option("--match-case", help="Keep values apart that differ only in case.")] = False,
    kernel: Annotated[Kernel | None, Option(help="[default: rbf; linear for a hard margin, a budget or texts]")] = None,
    C: Annotated[float | None, _amount("--C", "-C", help="The price of slack.  [default: tuned]")] = None,
    gamma: Annotated[float | None, _amount(help="The kernel's scale, on prepared features.  [default: tuned]")] = None,
    degree: Annotated[
        int | None, Option(metavar="N", min=1, help="The degree of the poly kernel.  [default: 3]")
    ] = None,
    coef0: Annotated[float | None, Option(metavar="X", help="The constant of poly (1) or sigmoid (0).")] = None,
    epsilon: Annotated[
        float | None, Option(metavar="X", min=0, help="The regression error that is free.  [default: tuned]")
    ] = None,
    hard_margin: Annotated[bool, Option("--hard-margin", help="Allow no slack at all.")] = False,
    budget: Annotated[float | None, Option(metavar="X", min=0, help="Allow this much slack in total.")] = None,
    class_weight: Annotated[
        list[str] | None, Option(metavar="WEIGHTS", help="balanced, or LABEL=WEIGHT. Repeatable, or with commas.")
    ] = None,
    probability: Annotated[bool, Option("--probability", help="Calibrate probabilities, for predict --proba.")] = False,
    one_class: Annotated[bool, Option("--one-class", help="Learn what is normal, with no target.")] = False,
    nu: Annotated[float | None, _amount(help="The share of outliers for --one-class.  [default: 0.05]")] = None,
    tune: Annotated[bool, Option(help="Search for C, gamma and epsilon where they are not given.")] = True,
    scale: Annotated[bool, Option(help="Bring numeric columns to one scale.")] = True,
    max_time: Annotated[float | None, _amount(help="Seconds for reading, tuning, fitting and scoring.")] = None,
    jobs: options.Jobs = None,
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
    *,
    reading: options.Reading,
) -> None:
    """Prepare a data file, tune a model on it, and save it."""
    started = time.perf_counter()
    from widemargin.cli import inputs, summary
    from widemargin.io.data import read_table
    from widemargin.io.files import check_writable, is_compressed, replacing
    from widemargin.io.models.model_file import write_model
    from widemargin.io.tabular.header import Expected
    from widemargin.tables.examples import check_scorable, gather
    from widemargin.tables.fitting import stages
    from widemargin.tables.fitting.options import TrainingOptions
    from widemargin.tables.schema import Choices

    if one_class and task:
        raise BadParameter("--one-class is a task of its own.", param_hint="--task")
    if output == "-":
        raise BadParameter("the results go to standard output, so the model needs a file.", param_hint="--output")
    if output and is_compressed(output):
        raise BadParameter("a model file is not compressed. Name it as MODEL.wm.", param_hint="--output")
    output = output or ("model" if data == "-" else _DATA_SUFFIXES.sub("", Path(data).name)) + ".wm"
    check_writable(output, data, test)
    inputs.check_device(device)
    if report is not None:
        if report == "-" or Path(report).resolve() == Path(output).resolve():
            raise BadParameter("the report needs a file of its own.", param_hint="--report")
        check_writable(report, data, test)
    scale = scale and kernel not in ("chi2", "tanimoto")  # These compare counts, which centring would make negative.
    training_options = TrainingOptions(
        kernel, C, gamma, degree, coef0, epsilon, nu, hard_margin, budget, _class_weights(class_weight),
        probability, tune, scale, max_time, jobs, device,
    )  # fmt: skip
    choices = Choices(drop or (), keep or (), categorical or (), reading.missing or None, match_case)
    expected = Expected([] if target is None else [target])
    examples = gather(read_table(data, reading.dialect, expected), target, "one-class" if one_class else task, choices)
    for note in _task_note(examples, guessed=task is None), *summary.preparation_notes(examples.schema, scale):
        say(note)
    test_table = None if test is None else read_table(test, reading.dialect, inputs.expected_by(examples.schema))
    if test_table is not None:
        check_scorable(examples, test_table)

    model = stages.train(examples, training_options, say, shows_progress(), started)
    test_scores = None if test_table is None else inputs.score_pieces(model, [test_table])
    with replacing(output) as stream:  # The model takes its name last, so a report that fails replaces nothing.
        write_model(model, stream)
        stream.flush()
        if report is not None:
            from widemargin.cli.report.page import write_report

            write_report(report, model, examples, data, (test, test_scores) if test and test_scores else None)
    say(f"Saved the model to {output}.")
    facts = summary.describe(model)
    if as_json:
        show_json(facts | {"test_score": test_scores and test_scores["score"], "test": test_scores, "file": output})
    else:
        show_rows(summary.model_rows(facts) + (summary.score_rows("test", test_scores) if test_scores else []))
    if report is not None:
        say(f"Wrote the report to {report}.")


def _task_note(examples: "Examples", guessed: bool) -> str:
    target = examples.target
    if target.task == "one-class":
        return f"Task: one-class, from {len(examples):,} rows."
    classes = f", with {len(target.classes):,} classes" if target.task == "classification" else ""
    return f"Task: {target.task} of {target.name!r}{classes}{' (--task overrides)' if guessed else ''}."


def _class_weights(words: list[str] | None) -> Literal["balanced"] | dict[str, float] | None:
    if not words or words == ["balanced"]:
        return "balanced" if words else None
    weights = {}
    for word in words:
        parts = word.split(",")
        for part in parts if all("=" in part for part in parts) else [word]:
            label, equals, weight = part.rpartition("=")
            try:
                weights[label] = float(weight)
            except ValueError:
                equals = ""
            if not equals or not 0 < weights[label] < math.inf:
                raise BadParameter(f"{part!r} is not balanced, or LABEL=WEIGHT above 0.", param_hint="--class-weight")
    return weights
