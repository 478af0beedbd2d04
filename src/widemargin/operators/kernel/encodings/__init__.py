"""The forms in which rows are packed for the compiled loops."""
