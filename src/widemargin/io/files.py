"""Open files for reading, and write them whole or not at all."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import shutil
import sys
import tempfile
import uuid
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

_BLOCK_BYTES = 2**23
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def _open_zstandard(stream: IO[bytes]) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(stream, "zstd")


_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstandard,
}


@contextmanager
def opened(path: PathLike) -> Iterator[tuple[IO[bytes], str]]:
    """A file's bytes, decompressed, and the suffix that they would have on their own. "-" is standard input."""
    name = Path(str(path).lower())
    with ExitStack() as stack:
        stream: IO[bytes] = sys.stdin.buffer if str(path) == "-" else stack.enter_context(Path(path).open("rb"))
        try:
            if name.suffix in _DECOMPRESSORS:
                stream, name = stack.enter_context(_DECOMPRESSORS[name.suffix](stream)), Path(name.stem)
            elif name.suffix == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                member = _only_member(archive, path)
                stream, name = stack.enter_context(archive.open(member)), Path(member.filename.lower())
            yield stream, name.suffix
        except (EOFError, OSError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, NotImplementedError) as error:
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
    block = stream.read(_BLOCK_BYTES)
    encoding = encoding or _detect_encoding(block, source)
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a text encoding that Python knows.") from None
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    unfinished: list[str] = []
    n_lines = 0
    while block:
        block, current = stream.read(_BLOCK_BYTES), block
        try:
            text = decoder.decode(current, final=not block)
        except UnicodeError as error:
            line = n_lines + current.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise ValueError(
                f"{source}, line {line}: this is not {encoding} text. If it is text, name its encoding with "
                "--encoding (Windows often writes cp1252)."
            ) from None
        if not n_lines:
            text = text.removeprefix("\ufeff")
        n_lines += text.count("\n")
        whole, line_feed, rest = text.rpartition("\n")
        if line_feed:
            yield "".join([*unfinished, whole, line_feed])
            unfinished = []
        unfinished.append(rest)
    if any(unfinished):
        yield "".join([*unfinished, "\n"])


def _detect_encoding(head: bytes, source: str) -> str:
    import chardet

    found = chardet.detect(head, max_bytes=_BLOCK_BYTES, include_encodings=_ENCODINGS)["encoding"]
    encoding = codecs.lookup(found or "utf-8").name
    if encoding == "cp1252" and not head.isascii():
        warnings.warn(f"{source} is not Unicode, so it is read as Windows-1252 (--encoding overrides).", stacklevel=2)
        return encoding
    return encoding if encoding.startswith("utf") else "utf-8"


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A stream that reaches `path` only if the block ends without an error. "-" is standard output."""
    if _is_stream(path):
        with tempfile.TemporaryFile() as spool, ExitStack() as stack:
            yield spool
            spool.seek(0)
            sys.stdout.flush()
            device = sys.stdout.buffer if _is_standard_output(path) else stack.enter_context(Path(path).open("wb"))
            shutil.copyfileobj(spool, device)
            device.flush()
        return
    check_writable(path)
    final = Path(path).resolve()
    partial = final.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as stream:
            if final.exists():
                shutil.copymode(final, partial)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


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
    if final.exists() and any(other and Path(other).exists() and final.samefile(other) for other in inputs):
        raise ValueError(f"{path} is one of the inputs, and writing would replace it. Choose another name.")
