"""Model files: a zip archive of one JSON document and NumPy arrays, with no pickle."""

import io
import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from widemargin import __version__
from widemargin.io.files import PathLike, replacing
from widemargin.io.models.checks import check_model
from widemargin.io.models.serialisation import decode, encode
from widemargin.runtime.arrays import Array
from widemargin.runtime.state import ESTIMATORS, STATE_VERSION, check_version, is_listed

_FORMAT, _DOCUMENT = "widemargin model", "model.json"
# Whatever a wrong value in the file can raise while it is decoded and checked.
_SIGNS_OF_DAMAGE = (
    ValueError, TypeError, LookupError, AttributeError, ArithmeticError, EOFError, RuntimeError, MemoryError, OSError,
    SyntaxError, TokenError, zipfile.BadZipFile,
)  # fmt: skip


def save(model: Any, path: PathLike) -> None:
    """Write a fitted model to one file, which every later release opens.

    The file is replaced only once the new one is complete. Cross-validation splitters, scorer objects and
    `RandomState` objects are not stored: those parameters return to their defaults. Nor are
    timings, which load as 0, so the same model always gives the same file.

    Parameters
    ----------
    model : estimator or PreparedModel
        Any fitted widemargin estimator whose kernel is not a callable, or a model from `widemargin train`.
    path : str or path
        Where to write. The usual suffix is `.wm`.
    """
    with replacing(path, compress=False) as stream:
        write_model(model, stream)


def write_model(model: Any, stream: IO[bytes]) -> None:
    name = type(model).__name__
    if name not in (*ESTIMATORS, "PreparedModel") or not is_listed(model):
        raise TypeError(
            f"save takes a widemargin model and then a path, but got a {type(model).__module__}.{name}. "
            "Use pickle for pipelines and subclasses."
        )
    if name in ESTIMATORS:
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(model)
    arrays: list[Array] = []
    document = {"format": _FORMAT, "version": STATE_VERSION, "release": __version__, "model": encode(model, arrays)}
    try:
        check_model(model)
    except ValueError as error:
        raise ValueError(f"This model would not load again: {error}. Fit it again after set_params.") from error
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False))
        for position, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{position}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(path: PathLike) -> Any:
    """Read a model that `save` or `widemargin train` wrote.

    Loading runs no code from the file: it builds only widemargin's own classes, and checks their shapes and indices.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator or PreparedModel
        It predicts exactly as the saved model did.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model file, or comes from a newer release.
    """
    with Path(path).open("rb") as file:
        stream = file if file.seekable() else io.BytesIO(file.read())
        start = stream.read(64)
        if not start.startswith(b"PK") or _DOCUMENT.encode() not in start:
            raise ValueError(f"{path} is not a widemargin model file{_what_else(start)}.")
        with _blaming_the_file(path):
            archive = zipfile.ZipFile(stream)
            document = json.loads(_member(archive, _DOCUMENT).read())
            if document["format"] != _FORMAT or type(document["version"]) is not int:
                raise ValueError("it does not name its format")
        check_version(document["version"], str(path))
        with _blaming_the_file(path):
            arrays = [_read_array(archive, f"{position}.npy") for position in range(len(archive.namelist()) - 1)]
            model = decode(document["model"], arrays, document["version"])
            check_model(model)
    return model


@contextmanager
def _blaming_the_file(path: PathLike) -> Iterator[None]:
    try:
        yield
    except _SIGNS_OF_DAMAGE as error:
        raise ValueError(f"{path} is damaged or cut short: {str(error).rstrip('.')}.") from error


def _what_else(start: bytes) -> str:
    if start.startswith(b"svm_type"):
        return ", but LIBSVM's: use `widemargin svm-predict` or widemargin.io.read_libsvm_model"
    if start.startswith(b"\x80"):
        return ". It looks like a pickle, which could run any code and is never opened here"
    return "" if start else ": it is empty"


def _member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    # Stored members cannot be larger than the file, so a small file never asks for much memory.
    entry = archive.getinfo(name)
    if entry.compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} is compressed")
    if not entry.file_size == entry.compress_size <= archive.start_dir:
        raise ValueError(f"{name} has a wrong size")
    return archive.open(name)


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    member = _member(archive, name)
    version = np.lib.format.read_magic(member)
    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    size = member.tell() + math.prod(shape) * dtype.itemsize
    if version != (1, 0) or dtype.kind not in "biufUSMm" or size != archive.getinfo(name).file_size:
        raise ValueError("an array has a foreign layout")
    member.seek(0)
    array = np.lib.format.read_array(member, allow_pickle=False)  # Reading to the end also verifies the checksum.
    return array.astype(array.dtype.newbyteorder("="), copy=False)
