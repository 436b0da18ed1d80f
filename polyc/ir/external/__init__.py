"""Routines that polyc does not generate, and the statement that calls them."""
