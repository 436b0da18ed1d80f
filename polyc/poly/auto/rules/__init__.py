"""The scheduler's strategies. Each proposes schedules for one shape of nest."""
