"""What the code in and around a region may read, change and call."""
