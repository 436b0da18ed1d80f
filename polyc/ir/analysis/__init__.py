"""What can be told about loop IR without running it."""
