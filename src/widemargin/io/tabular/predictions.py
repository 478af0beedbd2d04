"""Write predictions in the format that the file's name says. A spreadsheet opens the text formats safely."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from widemargin.io.data import PARQUET, SPREADSHEETS
from widemargin.io.files import format_suffix, replacing
from widemargin.runtime.arrays import Array, Vector
from widemargin.tables.cells import looks_numeric
from widemargin.tables.model import PreparedModel
from widemargin.tables.typed import Cells, spelled

Write = Callable[[Vector, Mapping[str, Vector]], None]
"""Takes some rows' answers, and further columns by name."""

_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_TAB_SEPARATED = (".tsv", ".tab")
_OTHER_FORMATS = (
    *SPREADSHEETS, ".json", ".jsonl", ".ndjson", ".xml", ".html", ".arff", ".feather", ".arrow", ".orc", ".avro",
    ".npy", ".npz", ".mat", ".h5", ".hdf5", ".pkl", ".pickle", ".db", ".sqlite", ".rds", ".dta", ".sav", ".pdf",
    ".wm", ".zip", ".tar", ".tgz", ".7z", ".lz4", ".lzma",
)  # fmt: skip


def check_format(path: str) -> None:
    if (suffix := format_suffix(path)) in _OTHER_FORMATS:
        raise ValueError(
            f"Cannot write {path}: predictions are not written as {suffix}. Name a .csv file, which spreadsheets open, "
            "or .tsv or .parquet. A further .gz, .bz2, .xz or .zst compresses it."
        )


@contextmanager
def writing_predictions(path: str, model: PreparedModel) -> Iterator[Write]:
    suffix = format_suffix(path)
    with replacing(path) as stream, ExitStack() as stack:
        if suffix in PARQUET:
            yield _parquet_writer(stream, model, stack)
        else:
            yield _text_writer(stream, model, "\t" if suffix in _TAB_SEPARATED else ",")


def _parquet_writer(stream: IO[bytes], model: PreparedModel, stack: ExitStack) -> Write:
    from pyarrow import parquet

    labels = pa.array(model.classes_) if model.target.classes else None
    writer = None

    def write(answers: Vector, figures: Mapping[str, Vector]) -> None:
        nonlocal writer
        predictions = model.predictions(answers) if labels is None else labels.take(answers.astype(int))
        rows = pa.table({"prediction": predictions, **figures})
        writer = writer or stack.enter_context(parquet.ParquetWriter(stream, rows.schema))
        writer.write_table(rows)

    return write


def _text_writer(stream: IO[bytes], model: PreparedModel, separator: str) -> Write:
    labels, has_header = model.target.classes.values, False

    def write(answers: Vector, figures: Mapping[str, Vector]) -> None:
        nonlocal has_header
        if not has_header:
            write_header(stream, ["prediction", *figures], separator)
            has_header = True
        predictions = label_cells(labels, answers.astype(int)) if labels else number_cells(model.predictions(answers))
        write_rows(stream, [predictions, *map(number_cells, figures.values())], separator)

    return write


def text_cell(text: str) -> str:
    """A leading apostrophe keeps a would-be formula as text. Numbers and a lone sign are no formulas."""
    if text.lstrip().startswith(_FORMULA_STARTS) and not looks_numeric(text) and text not in ("+", "-"):
        text = "'" + text
    # Semicolons and tabs are quoted too, since spreadsheets in many countries split there.
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',;"\t\r\n') else text


def label_cells(labels: Sequence[str], places: Array) -> Cells:
    return pa.array(map(text_cell, labels), pa.string()).take(places)


def number_cells(values: Array) -> Cells:
    """The shortest text that reads back as the same number, or duration."""
    return spelled(pa.array(values)).cast(pa.string())


def write_header(stream: IO[bytes], names: Iterable[str], separator: str = ",") -> None:
    stream.write((separator.join(map(text_cell, names)) + "\n").encode())


def write_rows(stream: IO[bytes], columns: Iterable[Cells], separator: str = ",") -> None:
    stream.write(("\n".join(pc.binary_join_element_wise(*columns, separator).to_pylist()) + "\n").encode())
