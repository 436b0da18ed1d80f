"""Respellings that free a loop's iterations from ties which come only from how it is written."""
