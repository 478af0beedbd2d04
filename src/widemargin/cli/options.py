"""Arguments and options that several commands share."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, BadParameter, Option

if TYPE_CHECKING:
    from widemargin.io.data import Dialect

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}

ModelFile = Annotated[str, Argument(metavar="MODEL", help="A file from `widemargin train` or `widemargin.save`.")]
DataFile = Annotated[
    str, Argument(metavar="DATA", help="CSV, TSV, Excel, Parquet or LIBSVM, perhaps compressed; - for standard input.")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Jobs = Annotated[int | None, Option(metavar="N", min=1, help="Threads to use.  [default: every core]")]
Device = Annotated[str, Option(metavar="NAME", help="cpu, or a GPU: cuda, cuda:1, …  (needs the gpu extra).")]
Missing = Annotated[
    list[str] | None, Option(metavar="TEXT", help="Text that stands for a blank, such as unknown or -999. Repeatable.")
]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The text encoding, such as cp1251.")]
Separator = Annotated[str | None, Option(metavar="CHAR", help="What stands between cells: a character, tab or space.")]
Decimal = Annotated[Literal[".", ","] | None, Option(help="The decimal mark.")]
HeaderLine = Annotated[int | None, Option(metavar="N", min=0, help="The line of the column names; 0 if there is none.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook to read.")]


def dialect_of(
    encoding: str | None, separator: str | None, decimal: str | None, header_line: int | None, sheet: str | None
) -> "Dialect":
    from widemargin.io.data import Dialect

    if separator is not None:
        separator = _SEPARATORS.get(separator, separator)
        if len(separator) != 1 or separator in '"\r\n':
            raise BadParameter("give one character other than a quote, or tab or space.", param_hint="--separator")
    return Dialect(encoding, separator, decimal, header_line, sheet)
