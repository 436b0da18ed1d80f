"""From a graph of primitives to kernels: grouping, lowering to loops, and the memory plan."""
