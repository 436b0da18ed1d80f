"""What the passes need to know of bounds, effects and addresses."""
