"""Front ends: each turns one kind of input into the loop IR or into a graph."""
