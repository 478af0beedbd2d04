"""Compilation, threads, progress and stop requests: nothing here knows the mathematics."""
