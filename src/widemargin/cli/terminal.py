"""Results go to standard output, and messages to standard error. Users' text is printed as text."""

import io
import json
import math
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def _printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return _CONTROL.sub(lambda match: match.group().encode("unicode_escape").decode(), text)


def say(message: str) -> None:
    print(_printable(message), file=sys.stderr, flush=True)


def shows_progress() -> bool:
    return sys.stderr.isatty()


def show_rows(rows: Sequence[Sequence[str]]) -> None:
    """Aligned columns. An empty row is an empty line."""
    from rich.cells import cell_len

    rows = [[_printable(cell).replace("\n", " ") for cell in row] for row in rows]
    widths: dict[int, int] = {}
    for row in rows:
        for position, cell in enumerate(row[:-1]):
            widths[position] = max(widths.get(position, 0), cell_len(cell))
    for row in rows:
        padded = [cell + " " * (widths[position] - cell_len(cell)) for position, cell in enumerate(row[:-1])]
        print("  ".join([*padded, *row[-1:]]).rstrip())


def show_json(result: dict[str, Any]) -> None:
    print(json.dumps(_finite(result), indent=2))


def _finite(value: Any) -> Any:
    """JSON has no infinity or NaN, so they become null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def plain_messages() -> Iterator[None]:
    """Show each warning once, on one line, and end on bad input with its message and no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    shown = set()

    def show_warning(message: Warning | str, *where: object, **more: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            say(f"note: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show_warning
        try:
            yield
        except (ValueError, OSError, MemoryError, ImportError) as error:
            say(f"error: {_explain(error)}")
            raise SystemExit(1) from None


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)
