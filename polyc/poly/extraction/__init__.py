"""From loop IR to the polyhedral model, by way of normalization."""
