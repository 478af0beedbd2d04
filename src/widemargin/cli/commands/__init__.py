"""A file for each command, apart from those that stand in for LIBSVM's tools."""
