"""LIBSVM's model files, as text. Signs and order here are LIBSVM's own.

For the pair of classes i < j, in the order of `labels`, the score is Σ coefficient·K − rho, and positive means class i.
"""

import io
import re
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from widemargin.io.files import PathLike, opened, replacing, text_blocks
from widemargin.io.libsvm.data import filled_lines, format_rows, parse_numbers, parse_rows
from widemargin.runtime.arrays import Array, Indices, Matrix, Vector
from widemargin.tables.cells import is_plain_number
from widemargin.tables.table import Table
from widemargin.tables.typed import Cells
from widemargin.tables.wording import count

# In the order of svm-train's -s and -t.
SVM_TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
KERNEL_TYPES = ("linear", "polynomial", "rbf", "sigmoid", "precomputed")
_KERNEL_PARAMETERS = {"polynomial": ("degree", "gamma", "coef0"), "rbf": ("gamma",), "sigmoid": ("gamma", "coef0")}
_KEYWORDS = (
    "svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho", "label", "probA", "probB",
    "prob_density_marks", "nr_sv",
)  # fmt: skip
DENSITY_MARKS = 10
# Scores must be finite. This rho decides every row as an infinite one does, and leaves room to add up many pairs.
_INFINITE_RHO = "1e300"


@dataclass(frozen=True)
class TextModel:
    """`labels`, `nr_sv` and the fields that start with `prob` are empty where the file has no such line."""

    svm_type: str
    kernel_type: str
    degree: int
    gamma: float
    coef0: float
    rho: Vector
    labels: Indices
    nr_sv: Indices
    probA: Vector
    probB: Vector
    coefficients: Array
    """One column for each support vector."""
    vectors: Matrix
    """Column j is index j. With a precomputed kernel, index 0 holds the training row's number, from 1."""
    prob_density_marks: Vector = field(default_factory=lambda: np.empty(0))
    """The ascending scores at which a one-class model's probability steps up."""

    @property
    def has_probabilities(self) -> bool:
        return bool(len(self.probA) or len(self.prob_density_marks))

    @property
    def is_classifier(self) -> bool:
        return self.svm_type.endswith("svc")

    @property
    def is_regressor(self) -> bool:
        return self.svm_type.endswith("svr")


def write_text_model(model: TextModel, path: PathLike) -> None:
    lines: dict[str, Array | list[float]] = {
        **{name: [getattr(model, name)] for name in _KERNEL_PARAMETERS.get(model.kernel_type, ())},
        "nr_class": [len(model.coefficients) + 1],
        "total_sv": [model.vectors.shape[0]],
        "rho": model.rho,
        "label": model.labels,
        "probA": model.probA,
        "probB": model.probB,
        "prob_density_marks": model.prob_density_marks,
        "nr_sv": model.nr_sv,
    }
    header = [f"svm_type {model.svm_type}\n", f"kernel_type {model.kernel_type}\n"]
    header += [f"{keyword} {_exact(values)}\n" for keyword, values in lines.items() if len(values)]
    # LIBSVM keeps 8 digits of each feature. Every digit is kept here, so that the file is the model that was fitted.
    vectors = format_rows(map(_exact, model.coefficients.T.tolist()), model.vectors, "%r")
    with replacing(path) as stream:
        stream.writelines(line.encode() for line in chain(header, ["SV\n"], vectors))


def _exact(values: Array | list[float]) -> str:
    return " ".join(f"{value:.17g}" for value in values)


def read_text_model(path: PathLike) -> TextModel:
    with opened(path) as (stream, _):
        content = stream.read()
    if content.startswith(b"PK"):
        raise ValueError(f"{path} is not a LIBSVM model file. If it is widemargin's own, use `widemargin predict`.")
    text = "".join(text_blocks(io.BytesIO(content), str(path)))
    if not text.lstrip().startswith("svm_type"):
        raise ValueError(f"{path} is not a LIBSVM model file: it does not start with svm_type.")
    lines, numbers = filled_lines(text, 1)
    end = pc.index(lines, "SV").as_py()
    # LIBSVM ends each vector with a space and a line end. Without them, the last number may have lost digits.
    if end < 0 or not content.rstrip(b"\0")[-1:].isspace():
        raise ValueError(f"{path} is cut short: it {'has no line SV' if end < 0 else 'ends in the middle of a line'}.")
    header = _Header(str(path), lines[:end].to_pylist(), numbers)
    svm_type, kernel_type = header.word("svm_type", SVM_TYPES), header.word("kernel_type", KERNEL_TYPES)
    n_classes, n_vectors = header.whole("nr_class", 1, least=2)[0], header.whole("total_sv", 1)[0]
    is_classifier, n_pairs = svm_type.endswith("svc"), n_classes * (n_classes - 1) // 2
    labels = header.whole("label", n_classes, least=-(2**31)) if is_classifier else np.empty(0, dtype=np.int64)
    nr_sv = header.whole("nr_sv", n_classes) if is_classifier else labels
    if is_classifier and (nr_sv.sum() != n_vectors or len(np.unique(labels)) < n_classes):
        raise ValueError(f"{path} is damaged: its labels must differ, and nr_sv must add up to total_sv.")
    if not is_classifier and n_classes != 2:
        raise ValueError(f"{path} is damaged: nr_class must be 2 for {svm_type}.")
    if len(lines) - end - 1 != n_vectors:
        raise ValueError(f"{path} is damaged or cut short: total_sv is {n_vectors}, but {len(lines) - end - 1} follow.")
    needed = _KERNEL_PARAMETERS.get(kernel_type, ())
    degree = int(header.whole("degree", 1)[0]) if "degree" in needed else 3
    gamma, coef0 = (float(header.numbers(name, 1)[0]) if name in needed else 0.0 for name in ("gamma", "coef0"))
    if gamma < 0:
        raise ValueError(f"{header.places['gamma']}: gamma cannot be negative.")
    calibrated = "probA" in header.words and svm_type != "one_class"
    probA = header.numbers("probA", n_pairs) if calibrated else np.empty(0)
    probB = header.numbers("probB", n_pairs) if calibrated and is_classifier else np.empty(0)
    marked = "prob_density_marks" in header.words and svm_type == "one_class"
    marks = header.numbers("prob_density_marks", DENSITY_MARKS) if marked else np.empty(0)
    if np.any(marks[1:] < marks[:-1]):
        raise ValueError(f"{header.places['prob_density_marks']}: prob_density_marks must ascend.")
    if "rho" in header.words and not svm_type.endswith("svr"):
        header.words["rho"] = list(map(_finite_rho, header.words["rho"]))
    rho = header.numbers("rho", n_pairs)
    rows = _read_vectors(lines[end + 1 :], numbers[end + 1 :], int(n_classes) - 1, str(path))
    return TextModel(svm_type, kernel_type, degree, gamma, coef0, rho, labels, nr_sv, probA, probB, *rows, marks)


def _finite_rho(word: str) -> str:
    """LIBSVM writes inf or nan when no row pins the boundary, as at nu = 1. With nan, no score is positive."""
    if re.fullmatch(r"[+-]?nan(\(ind\))?|\+?inf", word):
        return _INFINITE_RHO
    return f"-{_INFINITE_RHO}" if word == "-inf" else word


class _Header:
    def __init__(self, source: str, lines: list[str], numbers: Indices) -> None:
        self.source = source
        self.words = {keyword: rest for keyword, *rest in map(str.split, lines)}
        self.places = {line.split()[0]: f"{source}, line {at}" for line, at in zip(lines, numbers, strict=False)}
        if unknown := [keyword for keyword in self.words if keyword not in _KEYWORDS]:
            raise ValueError(f"{self.places[unknown[0]]}: {unknown[0][:40]!r} is not a keyword of LIBSVM's models.")

    def word(self, keyword: str, options: tuple[str, ...]) -> str:
        if (word := " ".join(self._line(keyword))) not in options:
            raise ValueError(f"{self.places[keyword]}: {keyword} must be one of {', '.join(options)}.")
        return word

    def numbers(self, keyword: str, size: int) -> Vector:
        words = self._line(keyword)
        if len(words) != size or not all(is_plain_number(word) and np.isfinite(float(word)) for word in words):
            raise ValueError(f"{self.places[keyword]}: {keyword} needs {count(size, 'finite number')}.")
        return np.array(words, dtype=np.float64)

    def whole(self, keyword: str, size: int, least: int = 0) -> Indices:
        values = self.numbers(keyword, size)
        if np.any((values % 1 != 0) | (values < least) | (values >= 2**31)):
            raise ValueError(f"{self.places[keyword]}: {keyword} takes whole numbers from {least:,} up.")
        return values.astype(np.int64)

    def _line(self, keyword: str) -> list[str]:
        if keyword not in self.words:
            raise ValueError(f"{self.source} is damaged: it has no line {keyword!r}.")
        return self.words[keyword]


def _read_vectors(lines: Cells, numbers: Indices, n_coefficients: int, source: str) -> tuple[Array, Matrix]:
    if not len(lines):
        return np.empty((n_coefficients, 0)), sparse.csr_array((0, 1))
    places = Table([], [], numbers, source)
    words = pc.ascii_split_whitespace(lines)
    if (short := pc.list_value_length(words).to_numpy() < n_coefficients).any():
        raise ValueError(f"{places.where(int(np.argmax(short)))}: it needs {count(n_coefficients, 'coefficient')}.")
    rows = np.repeat(np.arange(len(lines)), n_coefficients)
    coefficients = parse_numbers(pc.list_slice(words, 0, n_coefficients).flatten(), rows, places, "the coefficient")
    # The last coefficient stands where a data row has its label.
    rest = pc.binary_join(pc.list_slice(words, n_coefficients - 1), pa.scalar(" ", lines.type))
    return coefficients.reshape(-1, n_coefficients).T.copy(), parse_rows(rest, numbers, source).matrix
