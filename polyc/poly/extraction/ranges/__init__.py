"""What the ranges of values allow: narrower types, and fewer checks."""
