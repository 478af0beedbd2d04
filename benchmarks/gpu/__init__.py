"""Check and time the GPU operator. Run `python -m benchmarks.gpu --help`."""
