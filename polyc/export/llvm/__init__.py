"""The LLVM modules that make a library of compiled kernels."""
