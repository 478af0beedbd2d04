"""`Parts` on a cluster: the objects that the shards keep in `Shard.parts`."""

from collections.abc import Callable, Sequence
from typing import Any

from widemargin.operators.cluster.rows import ShardedRows
from widemargin.operators.cluster.shard import Call, Shard
from widemargin.operators.parts import Answer, total


class ShardedParts:
    """Use it within `ShardedRows.retrying`: the parts are lost with their worker."""

    local = None

    def __init__(self, rows: ShardedRows) -> None:
        self._rows = rows
        self._before: list[Call] = []
        self._after: list[Call] = []
        self._prefetched: list[Any] = []

    def sum(self, method: Callable[..., Answer], *given: Any) -> Answer:
        before, after, prefetched = self._before, self._after, self._prefetched
        self._before, self._after, self._prefetched = [], [], []
        answers = total(self._rows.ask_all(_call_parts, [*before, (method, given), *after]))
        answer: Answer = answers[len(before)]
        prefetched.extend(answers[len(before) + 1 :])
        return answer

    def later(self, method: Callable[..., None], *given: Any) -> None:
        self._before.append((method, given))

    def prefetch(self, method: Callable[..., Answer], *given: Any) -> Callable[[], Answer]:
        prefetched, place = self._prefetched, len(self._after)
        self._after.append((method, given))
        return lambda: prefetched[place]


def _call_parts(shard: Shard, calls: Sequence[Call]) -> Any:
    return total(tuple(method(part, *given) for method, given in calls) for part in shard.parts)
