"""`widemargin warmup`."""

from typing import Annotated

from typer import Option

from widemargin.cli.terminal import say


def warmup(
    jobs: Annotated[int | None, Option(metavar="N", min=1, help="Processes to use.  [default: every core]")] = None,
) -> None:
    """Compile everything now, so that no later fit waits for it."""
    from joblib import Parallel, delayed

    from widemargin.cli.warmup_fits import STAGES, rehearse
    from widemargin.runtime.jit import cache_folder
    from widemargin.runtime.resources import thread_count

    if cache_folder() is None:
        raise PermissionError("There is no writable folder for compiled code. Name one in NUMBA_CACHE_DIR.")
    say("Compiling for this processor. The first time, this takes a minute or two.")
    # Processes, because Numba compiles one function at a time in each.
    workers = Parallel(min(thread_count(jobs), len(STAGES)), return_as="generator_unordered", batch_size=1)
    for done, name in enumerate(workers(map(delayed(rehearse), STAGES)), start=1):
        say(f"{done}/{len(STAGES)} {name}")
