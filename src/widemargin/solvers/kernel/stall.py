"""Tell slow progress from none, so that the decomposition can try harder or give up."""

import math

_IDLE_ROUNDS = 20  # In a row, with no progress at all, before giving up. Many free variables get more.
_NEAR_FLOOR = 200
# The violation usually halves every few passes. It is slow after this many rounds, and one for each hundred variables.
_SLOW_ROUNDS = 40
# Giving up on slow progress takes this many times as long, with no more than this share added to the gain.
_GIVE_UP_AFTER, _GIVE_UP_GAIN = 20, 1e-6
_GIVE_UP_ANYWAY = 200  # A start near the optimum has gained so little that any crawl adds a large share.


class StallDetector:
    def __init__(self, variables: int, gained: float) -> None:
        self._patience = _SLOW_ROUNDS + variables / 100
        self._idle, self._least, self._gained = 0, math.inf, gained
        self._since_halved, self._halved_to, self._gained_by_then = 0, math.inf, gained

    def record(self, violation: float, floor: float, gained: float) -> None:
        """After a round that began at `violation`. `gained` is the fall of the objective since the solver began."""
        # Near the floor, rounding error offers endless small gains of its own, so only the violation counts.
        gaining = gained > self._gained * (1 + 1e-15) and violation > _NEAR_FLOOR * floor
        falling, self._gained = violation < 0.9 * self._least, gained
        self._idle = 0 if gaining or falling else self._idle + 1
        self._least = violation if falling else self._least
        self._since_halved += 1
        if violation < self._halved_to / 2:
            self._since_halved, self._halved_to, self._gained_by_then = 0, violation, gained

    @property
    def slow(self) -> bool:
        return self._since_halved > self._patience

    def stalled(self, free: int) -> bool:
        crawling = self._gained - self._gained_by_then < _GIVE_UP_GAIN * self._gained
        patience = (_GIVE_UP_AFTER if crawling else _GIVE_UP_ANYWAY) * self._patience
        return self._idle >= _IDLE_ROUNDS + free / 50 or self._since_halved > patience
