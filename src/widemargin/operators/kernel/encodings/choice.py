"""Choose the encoding of a data set. To add one, write a file like `int16` and list its class here."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from widemargin.operators.kernel.encodings import floats
from widemargin.operators.kernel.encodings.int16 import Int16
from widemargin.operators.kernel.encodings.protocol import Encoded, Encoding
from widemargin.operators.kernel.functions import compiled_method
from widemargin.runtime.threads import Threads

if TYPE_CHECKING:
    from widemargin.operators.kernel.prepared import Prepared

ENCODINGS: Sequence[type[Encoding]] = Int16, floats.Floats  # The fastest first.

# The tile loop takes these from here, so that a change to any encoding has it compiled again.
add_term = compiled_method("add_term", floats.add_term)
kernel_value = compiled_method("kernel_value", floats.kernel_value)


def encode(data: "Prepared", dtype: np.dtype[Any], threads: Threads) -> tuple[Encoding, Encoded]:
    """The first encoding that holds all the data's rows, and those rows in it."""
    for kind in ENCODINGS:
        if (encoding := kind(data, dtype)).accepts():
            rows = encoding.pack(data.own.dense, threads)
            if rows.fits is None or rows.fits.all():
                break
    return encoding, rows
