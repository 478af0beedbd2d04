"""The explorer's server, and the pages that it serves."""
