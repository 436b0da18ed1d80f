"""The polyhedral model: statements, their iteration domains and their accesses."""
