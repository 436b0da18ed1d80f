"""Dependences, and the one test of whether a schedule respects them."""
