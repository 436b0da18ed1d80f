"""The single instances of a program at small sizes, for pictures."""
