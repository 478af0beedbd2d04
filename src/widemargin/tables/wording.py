"""Lists and counts in the words of a message."""

from collections.abc import Sequence


def listing(names: Sequence[str], most: int = 12) -> str:
    """Quoted names for a message."""
    shown = ", ".join(repr(name if len(name) <= 60 else name[:57] + "...") for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
