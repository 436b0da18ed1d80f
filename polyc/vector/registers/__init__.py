"""Keeping values in registers: accumulators, register tiles, sliding windows and transposed blocks."""
