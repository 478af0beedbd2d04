"""Weka's ARFF files: a header that declares the columns, then rows with commas."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from widemargin.io.tabular.delimited import delimited_pieces
from widemargin.io.tabular.dialects import CsvDialect
from widemargin.io.tabular.header import Layout
from widemargin.tables.table import Notation, Table

_START = re.compile(r"(\s*+%.*+)*+\s*+@relation\s", re.IGNORECASE)
_DATA_LINE = re.compile(r"^[ \t]*@data[ \t]*\n", re.IGNORECASE | re.MULTILINE)
_COMMENT = re.compile(r"^[ \t]*%.*", re.MULTILINE)
_TEXT_ATTRIBUTE = re.compile(r"""^(@attribute\s+('.*?'|".*?"|\S+)\s+)(string|date)\b.*""", re.IGNORECASE | re.MULTILINE)


def is_arff(text: str) -> bool:
    return _START.match(text) is not None


def arff_pieces(first: str, rest: Iterator[str], source: str) -> Iterator[Table]:
    """SciPy reads the header. It cannot read rows with text, accents or a late quote, so those are read as CSV."""
    from scipy.io.arff import loadarff

    if (data_line := _DATA_LINE.search(first)) is None:
        raise ValueError(f"{source} starts as an ARFF file, but has no line @data.")
    header, rows = first[: data_line.end()], _COMMENT.sub("", first[data_line.end() :])
    if rows.lstrip().startswith("{"):
        raise ValueError(f"{source} is a sparse ARFF file. Save it from Weka as CSV, or in LIBSVM's format.")
    declarations = _TEXT_ATTRIBUTE.sub(r"\1numeric", re.sub(r"(?m)^[ \t]+", "", header))
    try:
        _, attributes = loadarff(io.StringIO(declarations))
    except (OSError, ValueError, NotImplementedError) as error:
        raise ValueError(f"{source} has a faulty ARFF header: {error}") from error
    names = [name.strip("'\"") for name in attributes.names()]
    nominal = frozenset(name for name, kind in zip(names, attributes.types(), strict=True) if kind == "nominal")
    has_double_quotes = re.search(r'(?m)(^|,) *"', rows) and not re.search(r"(?m)(^|,) *'", rows)
    dialect = CsvDialect("," if "," in rows else " ", '"' if has_double_quotes else "'", has_backslash_escapes=True)
    n_header_lines = header.count("\n")
    blocks = chain(["\n" * n_header_lines + rows], (_COMMENT.sub("", block) for block in rest))
    layout = Layout(names, n_header_lines, n_header_lines + 1)
    for piece in delimited_pieces(blocks, source, dialect, lambda rows, lines: layout, Notation(".")):
        yield replace(piece, nominal=nominal)
