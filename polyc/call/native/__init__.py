"""The fast path of a call, which checks the arguments and runs the kernel without entering Python."""
