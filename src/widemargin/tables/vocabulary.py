"""The distinct values of a column of categories or labels, whichever way each was typed."""

import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from widemargin.estimators.state import Versioned
from widemargin.runtime.arrays import Indices
from widemargin.tables.cells import Words, is_plain_number, value_key
from widemargin.tables.table import listing

BLANK, UNSEEN = -1, -2
# When this many letters come in both cases, case is part of the code, as in a set of handwritten characters.
_LETTERS_IN_BOTH_CASES = 5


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
        return self._places.get(value_key(word, self.match_case), UNSEEN)

    def encode(self, words: Words) -> Indices:
        """Each row's place among the values, or BLANK, or UNSEEN."""
        return words.recode([self.place(word) for word in words.spellings], BLANK)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {value_key(value, self.match_case): place for place, value in enumerate(self.values)}
