"""Open files for reading, and write them whole or not at all."""

import io
import os
import shutil
import signal
import sys
import tempfile
import threading
import uuid
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NoReturn, TypeAlias, cast

PathLike: TypeAlias = str | os.PathLike[str]

_BLOCK_BYTES = 2**23
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
# What chardet says of binary data: small integers can pass for UTF-16 with no byte-order mark.
_PERHAPS_BINARY = (None, "utf-16-le", "utf-16-be")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_SIGNS_OF_DAMAGE = (EOFError, OSError, zlib.error, zipfile.BadZipFile, NotImplementedError)
# By name, as Python can be built without their modules.
_OPTIONAL_SIGNS_OF_DAMAGE = ("LZMAError", "ZstdError")


def is_compressed(path: PathLike) -> bool:
    return str(path).lower().endswith(_COMPRESSED)


def format_suffix(path: PathLike) -> str:
    """The suffix that says what a file holds: that of `data.csv.gz` is `.csv`."""
    name = Path(str(path).lower())
    return Path(name.stem).suffix if is_compressed(path) else name.suffix


def _compression_stream(stream: IO[bytes], path: PathLike, mode: str) -> Any:
    """Compress or decompress, as the name says."""
    from fsspec.compression import compr
    from fsspec.utils import infer_compression

    if (compression := infer_compression(str(path))) is None:
        raise ValueError(f"{path}: this Python was built without {Path(path).suffix} compression. Use .gz, or none.")
    return compr[compression](stream, mode=mode)


@contextmanager
def opened(path: PathLike) -> Iterator[tuple[IO[bytes], str]]:
    """A file's bytes, decompressed, and the suffix that they would have on their own. "-" is standard input."""
    suffix = format_suffix(path)
    with ExitStack() as stack:
        stream: IO[bytes] = sys.stdin.buffer if str(path) == "-" else stack.enter_context(Path(path).open("rb"))
        try:
            if is_compressed(path):
                stream = stack.enter_context(_compression_stream(stream, path, "rb"))
            elif suffix == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                member = _only_member(archive, path)
                stream, suffix = stack.enter_context(archive.open(member)), format_suffix(member.filename)
            yield stream, suffix
        except Exception as error:
            if not isinstance(error, _SIGNS_OF_DAMAGE) and type(error).__name__ not in _OPTIONAL_SIGNS_OF_DAMAGE:
                raise
            raise ValueError(f"{path} is damaged or cut short: {error}.") from error


def _only_member(archive: zipfile.ZipFile, path: PathLike) -> zipfile.ZipInfo:
    members = [item for item in archive.infolist() if not item.is_dir() and not item.filename.startswith("__MACOSX/")]
    if len(members) != 1:
        raise ValueError(f"{path} holds {len(members)} files. Unpack it and name the one to read.")
    if members[0].flag_bits & 1:
        raise ValueError(f"{path} needs a password. Unpack it first.")
    return members[0]


def text_blocks(stream: IO[bytes], source: str, encoding: str | None = None) -> Iterator[str]:
    """The text in blocks of whole lines, each of which ends in a line feed."""
    buffered = io.BufferedReader(cast(io.RawIOBase, stream), _BLOCK_BYTES)
    encoding = encoding or _detect_encoding(buffered.peek(), source)
    with io.TextIOWrapper(buffered, encoding, errors="surrogateescape") as text:
        line = 1
        try:
            while block := text.read(_BLOCK_BYTES) + text.readline():
                if not block.isascii():
                    block.encode()  # Fails at a wrong byte, and tells its line. A strict read would not.
                yield block.removeprefix("\ufeff") + ("" if block[-1] == "\n" else "\n")
                line += block.count("\n")
        except UnicodeError as error:
            line += block.count("\n", 0, error.start) if isinstance(error, UnicodeEncodeError) else 0
            raise ValueError(
                f"{source}, line {line}: this is not {encoding} text. Name its encoding with --encoding (Windows "
                "often writes cp1252)."
            ) from None


def _detect_encoding(head: bytes, source: str) -> str:
    """ASCII is taken for UTF-8, which the rest of a long file may need."""
    import chardet

    found = chardet.detect(head, max_bytes=_BLOCK_BYTES, include_encodings=_ENCODINGS, no_match_encoding="utf-8")
    encoding = "utf-8" if found["encoding"] in (None, "ascii") else str(found["encoding"])
    if found["encoding"] in _PERHAPS_BINARY and "\0" in head.decode(encoding, "ignore"):
        raise ValueError(
            f"{source} is not a table: it holds binary data. Save it as CSV, Excel, Parquet, ARFF or LIBSVM text. "
            "Excel, Parquet and compressed files are known by their suffix."
        )
    if encoding == "Windows-1252":
        warnings.warn(f"{source} is not Unicode, so it is read as Windows-1252 (--encoding overrides).", stacklevel=2)
    return encoding


@contextmanager
def replacing(path: PathLike, compress: bool = True) -> Iterator[IO[bytes]]:
    """A stream that reaches `path` only if the block ends without an error. "-" is standard output.

    With `compress`, a name such as `out.csv.gz` is obeyed.
    """
    with ExitStack() as stack:
        stream = stack.enter_context(_spooling(path) if _is_stream(path) else _renaming(path))
        if compress and is_compressed(path):
            stream = stack.enter_context(_compression_stream(stream, path, "wb"))
        yield stream


@contextmanager
def _spooling(path: PathLike) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as spool, ExitStack() as stack:
        yield spool
        spool.seek(0)
        sys.stdout.flush()
        device = sys.stdout.buffer if _is_standard_output(path) else stack.enter_context(Path(path).open("wb"))
        shutil.copyfileobj(spool, device)
        device.flush()


@contextmanager
def _renaming(path: PathLike) -> Iterator[IO[bytes]]:
    check_writable(path)
    final = Path(path).resolve()
    partial = final.with_name(f".{uuid.uuid4().hex}.partial")
    with _unwinding_on_signals():
        try:
            # A stream with no name, as gzip would record the hidden one.
            with partial.open("xb") as file, open(file.fileno(), "wb", closefd=False) as stream:
                if final.exists():
                    shutil.copymode(final, partial)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """By default, SIGTERM and SIGHUP end Python without running `finally` blocks."""

    def end(number: int, frame: object) -> NoReturn:
        raise SystemExit(128 + number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in signal.Signals:
                if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, end))
        yield


def _is_standard_output(path: PathLike) -> bool:
    return str(path) in ("-", "/dev/stdout")


def _is_stream(path: PathLike) -> bool:
    """A device or a pipe, which must be written to and never replaced."""
    return _is_standard_output(path) or Path(path).is_char_device() or Path(path).is_fifo()


def check_writable(path: PathLike, *inputs: PathLike | None) -> None:
    """Refuse an output that cannot be written, or that would replace an input, before any long work."""
    if _is_stream(path):
        return
    final = Path(path).resolve()
    if final.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    if not final.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {final.parent} does not exist.")
    if not os.access(final.parent, os.W_OK) or (final.exists() and not os.access(final, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: permission denied.")
    if final.exists() and any(other and _is_same_file(final, other) for other in inputs):
        raise ValueError(f"{path} is one of the inputs, and writing would replace it. Choose another name.")


def _is_same_file(output: Path, source: PathLike) -> bool:
    with suppress(OSError):  # The source is absent, or standard input is no file.
        return os.path.samestat(output.stat(), os.fstat(sys.stdin.fileno()) if source == "-" else Path(source).stat())
    return False
