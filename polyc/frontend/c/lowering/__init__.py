"""From a region's syntax to the loop IR."""
