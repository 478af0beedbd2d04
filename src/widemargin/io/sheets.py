"""Spreadsheets and Parquet files, whose cells have types of their own."""

import io
import warnings
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa

from widemargin.io.header import SAMPLED, Expected, find_layout, warn_of_gaps
from widemargin.tables.table import Cells, Notation, Table, check_width, listing, name_key, plain_cells

_CELLS_IN_A_PIECE = 2**21


def parquet_pieces(stream: IO[bytes], source: str, notation: Notation) -> Iterator[Table]:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(stream if isinstance(stream, io.BufferedReader) else io.BytesIO(stream.read()))
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        check_width(len(names), source)
        done = 0
        for batch in file.iter_batches(max(_CELLS_IN_A_PIECE // max(len(names), 1), 1), columns=names):
            rows = done + 1 + np.arange(batch.num_rows)
            done += batch.num_rows
            yield Table(names, list(map(plain_cells, batch.columns)), rows, source, "row", True, notation)
    except pa.ArrowException as error:
        raise ValueError(f"{source} is not a readable Parquet file: {error}") from error


def sheet_pieces(
    stream: IO[bytes], source: str, sheet: str | None, header_line: int | None, expected: Expected, notation: Notation
) -> Iterator[Table]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        chosen = _choose_sheet(workbook, source, sheet)
        grid = chosen.to_python()
    except CalamineError as error:
        raise ValueError(f"{source} is not a readable spreadsheet: {error}.") from error
    top = 1 + (chosen.start or (0, 0))[0]
    filled = [position for position, row in enumerate(grid) if any(str(cell).strip() for cell in row)]
    if not filled:
        return
    rows, lines = [grid[position] for position in filled], [top + position for position in filled]
    sample = [[_text(cell) for cell in row] for row in rows[: SAMPLED + (header_line or 0)]]
    layout = find_layout(sample, lines[: len(sample)], source, header_line, expected)
    start = bisect_left(lines, layout.first_line)
    if start < len(rows):
        data_lines = np.array(lines[start:])
        warn_of_gaps(np.setdiff1d(np.arange(top, lines[-1]), lines), data_lines, source)
        columns = [_cells(column) for column in zip(*rows[start:], strict=True)][: len(layout.names)]
        yield Table(layout.names, columns, data_lines, source, "row", layout.has_header, notation)


def _choose_sheet(workbook: Any, source: str, wanted: str | None) -> Any:
    names, read = workbook.sheet_names, partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if wanted is not None:
        if not (matching := [name for name in names if name_key(name) == name_key(wanted)]):
            raise ValueError(f"{source} has no sheet {wanted!r}. Its sheets are {listing(names)}.")
        return read(matching[0])
    sheets = sorted(map(read, names), key=lambda sheet: -sheet.width * sheet.height)
    # A sheet of notes is much narrower than the data. Another of like width may be the one that is meant.
    tables = [sheet.name for sheet in sheets if sheet.height > 1 and sheet.width > sheets[0].width / 2]
    if len(tables) > 1:
        raise ValueError(f"{source} has tables on the sheets {listing(tables)}. Choose one with --sheet.")
    if sum(sheet.height > 0 for sheet in sheets) > 1:
        warnings.warn(f"{source}: read the sheet {sheets[0].name!r} (--sheet chooses another).", stacklevel=2)
    return sheets[0]


def _text(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def _cells(column: Sequence[object]) -> Cells:
    """Numbers stay numbers where they can, so that no decimal mark has to be worked out for them."""
    if all(type(cell) in (float, int) or cell == "" for cell in column):
        return pa.array([None if cell == "" else cell for cell in column], pa.float64())
    return pa.array(map(_text, column), pa.large_string())
