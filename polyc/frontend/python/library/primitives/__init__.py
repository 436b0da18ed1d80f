"""The NumPy functions that the others are built from."""
