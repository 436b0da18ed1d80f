"""Numbers as Python has them: exact integers, ranges, conversions, and types that depend on the path."""
