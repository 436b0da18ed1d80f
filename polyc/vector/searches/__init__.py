"""Loops in which most iterations change nothing: searches, running extremes, `any` and `all`."""
