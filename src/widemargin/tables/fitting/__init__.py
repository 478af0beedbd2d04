"""From a table's examples to a `PreparedModel`, as `widemargin train` does it."""
