"""widemargin's own model files."""
