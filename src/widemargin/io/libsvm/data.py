"""LIBSVM's data format: each line is a label, then `index:value` pairs."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from widemargin.io.files import PathLike, opened, text_blocks
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector
from widemargin.tables.cells import is_plain_number
from widemargin.tables.table import Notation, SparseTable, Table, join_tables
from widemargin.tables.typed import Cells

LARGEST_INDEX = 2**31 - 2
_ROW_START = re.compile(r"[ \t]*([^\s:]+[ \t]+)?(qid:\d+[ \t]+)?\d+:[-+.\w]+(\s|$)")
_LINE = re.compile(r"^[ \t]*[^#\s].*", re.MULTILINE)


def is_libsvm(text: str) -> bool:
    """Whether the first line that holds more than a number starts as a row of this format does."""
    lines = (match.group() for match in islice(_LINE.finditer(text), 10_000))
    first = next((line for line in lines if not is_plain_number(line.strip())), "")
    rest = first.split("#")[0].split()[1:]
    return _ROW_START.match(first) is not None and 2 * sum(":" not in word for word in rest) < max(len(rest), 1)


def read_libsvm_data(path: PathLike) -> tuple[SparseTable, Vector]:
    """A whole file, and its labels as numbers."""
    with opened(path) as (stream, _):
        pieces = list(sparse_pieces(text_blocks(stream, str(path)), str(path)))
    if not pieces:
        raise ValueError(f"{path} has no data rows.")
    table = join_sparse(pieces)
    return table, parse_numbers(table.labels.columns[0], np.arange(len(table)), table.labels, "the label")


def sparse_pieces(blocks: Iterable[str], source: str, first_line: int = 1) -> Iterator[SparseTable]:
    for block in blocks:
        text = re.sub(r"#.*|[ \t]qid:\d+", "", block) if "#" in block or "qid:" in block else block
        lines, numbers = filled_lines(text, first_line)
        first_line += block.count("\n")
        if len(lines):
            yield parse_rows(lines, numbers, source)


def filled_lines(text: str, first_line: int) -> tuple[Cells, Indices]:
    """The lines that are not blank, trimmed, and their numbers."""
    lines = pc.utf8_trim_whitespace(pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten())
    filled = np.flatnonzero(pc.binary_length(lines).to_numpy())
    return lines.take(filled), first_line + filled


def parse_rows(lines: Cells, numbers: Indices, source: str) -> SparseTable:
    """Rows from lines that are not blank. A row may lack its label, and its indices may come in any order."""
    words = pc.ascii_split_whitespace(lines)
    starts, words = words.offsets.to_numpy().astype(np.int64), words.flatten()
    first_words = words.take(starts[:-1])
    unlabelled = pc.match_substring(first_words, ":")
    labels = Table(["label"], [pc.if_else(unlabelled, "", first_words)], numbers, source, notation=Notation("."))
    labelled = ~unlabelled.to_numpy(zero_copy_only=False)
    is_pair = np.ones(len(words), dtype=bool)
    is_pair[starts[:-1][labelled]] = False
    starts -= np.append(0, np.cumsum(labelled))
    rows = np.repeat(np.arange(len(lines)), np.diff(starts))

    pairs = words.filter(is_pair)
    halves = pc.split_pattern(pairs, ":")
    if (malformed := np.diff(halves.offsets.to_numpy()) != 2).any():
        _refuse(pairs, malformed, rows, labels, "{} is not an index:value pair")
    index_words = pc.list_element(halves, 0)
    indices = parse_numbers(index_words, rows, labels, "the index")
    if (wrong := (indices < 0) | (indices > LARGEST_INDEX) | (indices != np.rint(indices))).any():
        _refuse(index_words, wrong, rows, labels, f"the index {{}} is not a whole number from 0 to {LARGEST_INDEX:,}")
    values = parse_numbers(pc.list_element(halves, 1), rows, labels, "the value")
    shape = len(lines), int(indices.max(initial=0)) + 1
    matrix = sparse.csr_array((values.copy(), indices.astype(np.int32), starts), shape=shape)
    if not matrix.has_canonical_format:
        matrix.sort_indices()
        if (twice := (np.diff(matrix.indices) == 0) & (np.diff(rows) == 0)).any():
            _refuse(pa.array(matrix.indices), twice, rows, labels, "the index {} occurs twice")
    return SparseTable(matrix, labels)


def parse_numbers(words: Cells, rows: Indices, places: Table, role: str) -> Vector:
    """Finite numbers. `rows` says which row of `places` each word came from."""
    try:
        values: Vector = words.cast(pa.float64()).to_numpy()
        wrong = ~np.isfinite(values)
    except pa.ArrowInvalid:
        wrong = np.array([not is_plain_number(word) for word in words.to_pylist()])
    if wrong.any():
        _refuse(words, wrong, rows, places, role + " {} is not a finite number")
    return values


def _refuse(words: Cells, wrong: Array, rows: Indices, places: Table, message: str) -> NoReturn:
    first = int(np.argmax(wrong))
    raise ValueError(f"{places.where(int(rows[first]))}: {message.format(repr(str(words[first].as_py())[:60]))}.")


def join_sparse(pieces: Sequence[SparseTable]) -> SparseTable:
    width = max(piece.matrix.shape[1] for piece in pieces)
    matrix = sparse.vstack([widened(piece.matrix, width) for piece in pieces], format="csr")
    return SparseTable(matrix, join_tables([piece.labels for piece in pieces]))


def widened(matrix: Matrix, width: int) -> Matrix:
    return sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), shape=(matrix.shape[0], width))


def format_rows(heads: Iterable[str], matrix: Matrix, value_format: str) -> Iterator[str]:
    """One line for each head and CSR row, with column j written as index j."""
    pair = f"%d:{value_format} "
    for head, (start, stop) in zip(heads, pairwise(matrix.indptr.tolist()), strict=True):
        entries = [0] * (2 * (stop - start))
        entries[::2], entries[1::2] = matrix.indices[start:stop].tolist(), matrix.data[start:stop].tolist()
        yield f"{head} {pair * (stop - start) % tuple(entries)}\n"
