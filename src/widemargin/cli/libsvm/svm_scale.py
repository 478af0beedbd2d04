"""`widemargin svm-scale`."""

from widemargin.cli.libsvm.flags import Words, read_flags
from widemargin.cli.terminal import say


def svm_scale(words: Words) -> None:
    """Scale a data file, as LIBSVM's svm-scale does.

    \b
    widemargin svm-scale [flags] DATA > SCALED
      -l LOWER, -u UPPER   the range of each feature (-1 and 1)
      -y LOWER UPPER       scale the labels too
      -s FILE              save the ranges
      -r FILE              use saved ranges
    """
    flags = read_flags(words, {"l": 1, "u": 1, "y": 2, "s": 1, "r": 1}, "DATA")
    limits = flags.number("l", -1), flags.number("u", 1)
    label_limits = flags.number("y", 0), flags.number("y", 1, position=1)
    if limits[0] >= limits[1] or label_limits[0] >= label_limits[1]:
        raise ValueError("Each lower limit must be below its upper limit.")
    (data,), save_to, restore_from = flags.files, flags.text("s"), flags.text("r")
    if save_to and restore_from:
        raise ValueError("-s saves new ranges and -r uses old ones. Give one of them.")

    from dataclasses import replace

    import numpy as np

    from widemargin.io.files import check_writable, replacing
    from widemargin.io.libsvm.data import format_rows, read_libsvm_data
    from widemargin.io.libsvm.ranges import Ranges, read_ranges, write_ranges

    table, labels = read_libsvm_data(data)
    ranges = Ranges.of(table.matrix, labels, limits, label_limits if "y" in flags.values else None)
    if save_to:
        check_writable(save_to, data)
    if restore_from:
        own, ranges = ranges, read_ranges(restore_from)
        if ranges.label_limits is None:
            ranges = replace(ranges, label_limits=own.label_limits, label_range=own.label_range)
        if len(unlisted := np.setdiff1d(own.indices, ranges.indices)):
            say(
                f"note: {restore_from} has no range for {len(unlisted):,} of the indices, from {unlisted[0]}: left out."
            )
    heads, n_written = [f"{label:.17g}" for label in ranges.scale_labels(labels).tolist()], 0
    with replacing("-") as stream:
        for span, rows in ranges.scale_rows(table.matrix):
            stream.write("".join(format_rows(heads[span], rows, "%g")).encode())
            n_written += rows.nnz
        if save_to:
            write_ranges(ranges, save_to)
    if n_written > table.matrix.nnz:
        say(f"note: the {table.matrix.nnz:,} stored values became {n_written:,}. With -l 0, zeros can stay zeros.")
