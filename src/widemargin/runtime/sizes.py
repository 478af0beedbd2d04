"""Sizes that mean the same in every layer."""

SMALL = 500  # Rows. So few cost little whatever is done, so they stay dense and in float64.
CACHED_VALUES = 2**17  # A temporary array of this many values stays in the processor's cache.
PIECE_VALUES = 2**22  # The most values that are held at a time where work goes piece by piece.
CENTRE_SAMPLE = 127  # Rows that are enough to find a typical one.
# Multiply-adds in a fit's Gram matrices. Less is done before a second thread or a store of values has been set up.
LEAST_SHARED_WORK = 2e7
