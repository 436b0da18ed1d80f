"""The C front end: `#pragma scop` regions of a preprocessed file, as functions of the loop IR."""
