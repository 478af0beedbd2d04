"""Arguments and options that several commands share."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Signature, signature
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

if TYPE_CHECKING:
    from widemargin.io.data import Dialect

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _separator(word: str | None) -> str | None:
    character = word and _SEPARATORS.get(word, word)
    if character is not None and (len(character) != 1 or character in '"\r\n'):
        raise BadParameter("give one character other than a quote, or tab or space.")
    return character


def _quote(word: str | None) -> str | None:
    if word not in (None, '"', "'", "none"):
        raise BadParameter("give \", ' or none.")
    return "" if word == "none" else word


def _encoding(name: str | None) -> str | None:
    try:
        "".encode("utf-8" if name is None else name)
    except LookupError:
        raise BadParameter(f"{name!r} is not a text encoding that Python knows.") from None
    return name


ModelFile = Annotated[str, Argument(metavar="MODEL", help="A file from `widemargin train` or `widemargin.save`.")]
DataFile = Annotated[
    str,
    Argument(
        metavar="DATA", help="CSV, TSV, Excel, Parquet, ARFF or LIBSVM, perhaps compressed; - for standard input."
    ),
]
Truth = Annotated[str | None, Option(metavar="COLUMN", help="The true values.  [default: as in training]")]
AsJson = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Jobs = Annotated[int | None, Option(metavar="N", min=1, help="Threads to use.  [default: every core]")]
Device = Annotated[str, Option(metavar="NAME", help="cpu, or a GPU: cuda, cuda:1, …  (needs the gpu extra).")]
Missing = Annotated[
    list[str] | None, Option(metavar="TEXT", help="Text that stands for a blank, such as unknown or -999. Repeatable.")
]
Encoding = Annotated[str | None, Option(metavar="NAME", callback=_encoding, help="The text encoding, such as cp1251.")]
Separator = Annotated[
    str | None,
    Option(metavar="CHAR", callback=_separator, help="What stands between cells: a character, tab or space."),
]
Quote = Annotated[str | None, Option(metavar="CHAR", callback=_quote, help="What encloses a cell: \", ' or none.")]
Decimal = Annotated[Literal[".", ","] | None, Option(help="The decimal mark.")]
HeaderLine = Annotated[int | None, Option(metavar="N", min=0, help="The line of the column names; 0 if there is none.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook to read.")]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The options that say how a data file is written."""

    missing: Missing = None
    encoding: Encoding = None
    separator: Separator = None
    quote: Quote = None
    decimal: Decimal = None
    header_line: HeaderLine = None
    sheet: Sheet = None

    @property
    def dialect(self) -> "Dialect":
        from widemargin.io.data import Dialect

        return Dialect(self.encoding, self.separator, self.quote, self.decimal, self.header_line, self.sheet)


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Show the fields of `Reading` as options, in place of the command's parameter `reading`."""
    own = [parameter for name, parameter in signature(command).parameters.items() if name != "reading"]
    shared = signature(Reading).parameters

    @functools.wraps(command)
    def run(**given: Any) -> None:
        reading = Reading(**{name: given.pop(name) for name in shared})
        command(**given, reading=reading)

    parameters = [*own, *shared.values()]
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
