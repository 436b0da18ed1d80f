"""The LLVM instructions for each operation, cast, shuffle, load and store."""
