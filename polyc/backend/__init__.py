"""The back end: loop IR to LLVM text, to object code, to something that can be called."""
