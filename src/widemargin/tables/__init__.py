"""Column types and preparation: a table in, features out."""
