"""Recipes. Each proposes schedules for one shape of nest."""
