"""Passes over the draft, which end in the loop IR."""
