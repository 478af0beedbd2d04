"""Write predictions as CSV that a spreadsheet opens safely."""

from collections.abc import Iterable, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from widemargin.runtime.arrays import Array
from widemargin.tables.cells import looks_numeric
from widemargin.tables.table import Cells

_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def text_cell(text: str) -> str:
    """A leading apostrophe keeps a would-be formula as text. Numbers and a lone sign are no formulas."""
    if text.lstrip().startswith(_FORMULA_STARTS) and not looks_numeric(text) and text not in ("+", "-"):
        text = "'" + text
    # Semicolons and tabs are quoted too, since spreadsheets in many countries split there.
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',;"\t\r\n') else text


def label_cells(labels: Sequence[str], places: Array) -> Cells:
    return pa.array(map(text_cell, labels), pa.string()).take(places)


def number_cells(values: Array) -> Cells:
    """The shortest text that reads back as the same number."""
    return pa.array(values).cast(pa.string())


def write_header(stream: IO[bytes], names: Iterable[str]) -> None:
    stream.write((",".join(map(text_cell, names)) + "\n").encode())


def write_rows(stream: IO[bytes], columns: Iterable[Cells]) -> None:
    stream.write(("\n".join(pc.binary_join_element_wise(*columns, ",").to_pylist()) + "\n").encode())
