"""Compiled graphs, and the engines that may run parts of them."""
