"""Arrays and containers in blocks of the heap."""
