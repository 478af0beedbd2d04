"""The distinct values of a column of categories or labels, whichever way each was typed."""

import re
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass
from decimal import Context, Decimal
from functools import cached_property
from typing import Self

from widemargin.runtime.arrays import Indices
from widemargin.runtime.state import Versioned
from widemargin.tables.cells import Words, is_plain_number
from widemargin.tables.names import tidy
from widemargin.tables.wording import listing

BLANK, UNSEEN = -1, -2
# When this many letters come in both cases, case is part of the code, as in a set of handwritten characters.
_LETTERS_IN_BOTH_CASES = 5
_WHOLE_NUMBER = re.compile(r"([+-]?)(\d+)(\.0*)?", re.ASCII)
_TRAILING_ZERO_TIME = re.compile(r"(?<=^\d{4}-\d\d-\d\d)[ t]00:00:00(\.0+)?$|(?<=:\d\d)\.0+$")


def value_key(text: str, match_case: bool = False) -> str:
    """What two spellings of one value share: `Male` and ` male.`, or `+1` and `1.0`, but not `3.1` and `3.10`."""
    text = tidy(text)
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return ("-" if whole[1] == "-" and whole[2] != "0" else "") + whole[2]
    if is_plain_number(text):
        return text.removeprefix("+").casefold()
    return text if match_case else (text.removesuffix(".") if text[-2:-1].isalpha() else text).casefold()


def number_key(text: str) -> str:
    """What all spellings of one number share."""
    number = Decimal(text).normalize(Context(prec=len(text)))
    return "0" if not number else f"{number:f}" if abs(number.adjusted()) < 30 else str(number)


def _loose_key(text: str, match_case: bool) -> str:
    """What remains of a value after another program has read it and written it again."""
    key = value_key(text.strip("'"), match_case)
    key = {"false": "0", "true": "1"}.get(key.casefold(), key)
    return number_key(key) if is_plain_number(key) else _TRAILING_ZERO_TIME.sub("", key)


@dataclass(frozen=True)
class Vocabulary(Versioned):
    """Each value in its commonest spelling, in order: by size if all are numbers."""

    values: list[str]
    match_case: bool = False

    @classmethod
    def of(cls, words: Words, name: str, match_case: bool) -> Self:
        letters = Counter(word.casefold() for word in words.spellings if len(word) == 1)
        match_case = match_case or sum(times > 1 for times in letters.values()) >= _LETTERS_IN_BOTH_CASES
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        for word, times in zip(words.spellings, words.counts().tolist(), strict=True):
            spellings[value_key(word, match_case)][word] = times
        merged = [list(ways) for ways in spellings.values() if len({value_key(word, True) for word in ways}) > 1]
        if merged:
            warnings.warn(
                f"In column {name!r}, {listing(merged[0])} count as one value (--match-case keeps them apart).",
                stacklevel=2,
            )
        keys = sorted(spellings, key=float) if all(map(is_plain_number, spellings)) else sorted(spellings)
        return cls([spellings[key].most_common(1)[0][0] for key in keys], match_case)

    def __len__(self) -> int:
        return len(self.values)

    def place(self, word: str) -> int:
        """Another spelling matches too, if only one value fits it."""
        place = self._places.get(value_key(word, self.match_case))
        return self._loose_places.get(_loose_key(word, self.match_case), UNSEEN) if place is None else place

    def encode(self, words: Words) -> Indices:
        """Each row's place among the values, or BLANK, or UNSEEN."""
        return words.recode([self.place(word) for word in words.spellings], BLANK)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {value_key(value, self.match_case): place for place, value in enumerate(self.values)}

    @cached_property
    def _loose_places(self) -> dict[str, int]:
        places: dict[str, int] = {}
        for place, value in enumerate(self.values):
            key = _loose_key(value, self.match_case)
            places[key] = UNSEEN if key in places else place
        return places
