"""Read a command line as LIBSVM's tools do: flags first, each with a fixed number of values, then files."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from typer import Argument

Words = Annotated[list[str], Argument(metavar="FILES", help="The flags, then the files, as above.")]


@dataclass(frozen=True)
class Flags:
    given: list[tuple[str, list[str]]]
    """Each flag and its values, in the order typed."""
    files: list[str]

    @property
    def values(self) -> dict[str, list[str]]:
        """Of a flag that is repeated, the last counts."""
        return dict(self.given)

    def text(self, flag: str) -> str | None:
        return self.values[flag][0] if flag in self.values else None

    def number(self, flag: str, default: float, position: int = 0) -> float:
        return number(self.values[flag][position], f"-{flag}") if flag in self.values else default

    def choice(self, flag: str, default: int, among: range) -> int:
        value = self.number(flag, default)
        if value != int(value) or int(value) not in among:
            upto = f"to {among[-1]}" if len(among) < 100 else "up"
            raise ValueError(f"-{flag} takes a whole number from {among[0]} {upto}, not {value:g}.")
        return int(value)


def number(word: str, flag: str) -> float:
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{flag} takes a number, not {word!r}.")
    return value


def read_flags(words: list[str], arity: Mapping[str, int], files: str) -> Flags:
    """`files` is the usage text, in which a file in brackets may be left out. A -w flag is kept with its label."""
    given, rest = [], list(words)
    while rest and rest[0].startswith("-") and len(rest[0]) > 1:
        flag = rest.pop(0)[1:]
        if (n_values := arity.get("w" if flag.startswith("w") else flag)) is None:
            raise ValueError(f"Unknown option -{flag}. The options are {' '.join(f'-{name}' for name in arity)}.")
        if len(rest) < n_values:
            raise ValueError(f"-{flag} needs {'a value' if n_values == 1 else 'two values'}.")
        given.append((flag, rest[:n_values]))
        del rest[:n_values]
    if not len(files.split()) - files.count("[") <= len(rest) <= len(files.split()):
        raise ValueError(f"After the options, give {files}. Got: {' '.join(rest) or 'nothing'}.")
    return Flags(given, rest)
