"""Spreadsheets and Parquet files, whose cells have types of their own."""

import io
import warnings
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa

from widemargin.io.tabular.header import FindLayout, warn_of_blank_rows
from widemargin.tables.names import name_key
from widemargin.tables.table import Notation, Table, check_width
from widemargin.tables.typed import cell_text, cells_from_arrow, cells_from_values
from widemargin.tables.wording import listing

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
            columns = list(map(cells_from_arrow, batch.columns))
            yield Table(names, columns, rows, source, "row", True, notation, has_types=True)
    except pa.ArrowException as error:
        raise ValueError(f"{source} is not a readable Parquet file: {error}") from error


def sheet_pieces(
    stream: IO[bytes], source: str, sheet: str | None, find_layout: FindLayout, notation: Notation
) -> Iterator[Table]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        chosen = _choose_sheet(workbook, source, sheet)
        grid = chosen.to_python(preserve_errors=True)
    except CalamineError as error:
        raise ValueError(f"{source} is not a readable spreadsheet: {error}.") from error
    top = 1 + (chosen.start or (0, 0))[0]
    filled = [position for position, row in enumerate(grid) if any(str(cell).strip() for cell in row)]
    if not filled:
        return
    rows, lines = [grid[position] for position in filled], top + np.array(filled)
    layout = find_layout((list(map(cell_text, row)) for row in rows), lines)
    start = int(np.searchsorted(lines, layout.first_line))
    if start < len(rows):
        warn_of_blank_rows(np.setdiff1d(np.arange(top, lines[-1]), lines), layout.header_line, source)
        columns = list(map(cells_from_values, zip(*rows[start:], strict=True)))[: len(layout.names)]
        yield Table(
            layout.names, columns, lines[start:], source, "row", layout.header_line > 0, notation, has_types=True
        )


def _choose_sheet(workbook: Any, source: str, wanted: str | None) -> Any:
    from python_calamine import SheetVisibleEnum

    names, read = workbook.sheet_names, partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if wanted is not None:
        if not (matching := [name for name in names if name_key(name) == name_key(wanted)]):
            raise ValueError(f"{source} has no sheet {wanted!r}. Its sheets are {listing(names)}.")
        return read(matching[0])
    visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    sheets = sorted(map(read, visible or names), key=lambda sheet: -sheet.width * sheet.height)
    # A sheet of notes is much narrower than the data. Another of like width may be the one that is meant.
    tables = [sheet.name for sheet in sheets if sheet.height > 1 and sheet.width > sheets[0].width / 2]
    if len(tables) > 1:
        raise ValueError(f"{source} has tables on the sheets {listing(tables)}. Choose one with --sheet.")
    if sum(sheet.height > 0 for sheet in sheets) > 1:
        warnings.warn(f"{source}: read the sheet {sheets[0].name!r} (--sheet chooses another).", stacklevel=2)
    return sheets[0]
