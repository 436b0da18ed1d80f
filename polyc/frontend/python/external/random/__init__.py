"""Random numbers, from the streams of NumPy's generators and of the `random` module."""
