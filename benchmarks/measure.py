"""Measure one library on one case, in a process of its own so that it can be stopped and its memory read."""

import multiprocessing
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import asdict
from multiprocessing.connection import Connection
from typing import Any

import psutil

from benchmarks.cases import TABLES
from benchmarks.floor import against_floor
from benchmarks.libraries import LIBRARIES
from benchmarks.linear_peers import LinearPeer, NeverReached

Result = dict[str, Any]
# Calls repeat until they have taken the first of these together. Only a call longer than the second stands alone.
_REPEAT_SECONDS, _ALONE_SECONDS = 0.7, 2.0
_MOST_RUNS = 200
_WARM_UP_ROWS = 600
_MANY_PAIRS = 10_000  # Their time goes into solving, so the floor of kernel values says nothing.
_SEARCHING = "searching"  # Sent before each fit that tries a setting of a linear peer.


def measure(table: str, position: int, library: str, patience: float | None, judge: bool = True) -> Result:
    """The figures of one run, or `{"stopped": seconds}` if its first fit outlasts `patience`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "sklearn.svm"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(table, position, library, judge, sender))
    process.start()
    sender.close()
    try:
        while (skipped := receiver.recv()) == _SEARCHING:
            if not receiver.poll(patience):
                return {"stopped": patience}
        if skipped is not None:
            return {"skipped": skipped}
        if not receiver.poll(patience):
            return {"stopped": patience}
        receiver.recv()
        return receiver.recv()
    except EOFError:  # Leaving a peer out would flatter the ratio.
        raise RuntimeError(f"{library} crashed on {TABLES[table][position].label}") from None
    finally:
        process.kill()
        process.join()


def _run(table: str, position: int, name: str, judge: bool, sender: Connection) -> None:
    warnings.simplefilter("ignore")
    case, library = TABLES[table][position], LIBRARIES[name]
    try:
        data, model = case.data(), library.build(case)
    except (FileNotFoundError, ImportError) as error:
        return sender.send("its data is missing" if isinstance(error, FileNotFoundError) else "it is not installed")
    if model is None:
        return sender.send("it has no such model")
    X, X_test = library.convert(data.X), library.convert(data.X_test)
    if isinstance(model, LinearPeer):
        try:
            for _ in model.search(X, data):
                sender.send(_SEARCHING)
        except NeverReached:
            return sender.send("it does not reach the objective")
    # Ours warms up on all the rows, because it compiles only the code that a fit reaches.
    rows = slice(None, None, 1 if name == "widemargin" else max(1, X.shape[0] // _WARM_UP_ROWS))
    result: Result = {"warm_up": _timed(lambda: model.fit(X[rows], data.y[rows]).predict(X_test[rows]))}
    sender.send(None)
    first, result["memory"] = with_peak_memory(lambda: _timed(lambda: model.fit(X, data.y)))
    sender.send(None)
    result["fit"] = _best(lambda: model.fit(X, data.y), first)
    predict = model.predict_proba if case.parameters.get("probability") else model.predict
    result["predict"] = _best(lambda: predict(X_test), _timed(lambda: predict(X_test)))
    if name == "widemargin" and getattr(model, "kernel", "linear") != "linear" and len(model.intercept_) < _MANY_PAIRS:
        result |= against_floor(model, X, data.y, result["fit"])
    if judge:
        result |= asdict(case.judge(case, model, data, name))
    return sender.send(result)


def _timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _best(call: Callable[[], object], first: float) -> float:
    times = [first]
    while (sum(times) < _REPEAT_SECONDS and len(times) < _MOST_RUNS) or sum(times) == first < _ALONE_SECONDS:
        times.append(_timed(call))
    return min(times)


def with_peak_memory(call: Callable[[], Any]) -> tuple[Any, float]:
    """The call's value, and how far it raised resident memory, in MB, sampled every 20 ms."""
    process, done = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.02):
            samples.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    value = call()
    done.set()
    return value, (max(*samples, process.memory_info().rss) - samples[0]) / 2**20
