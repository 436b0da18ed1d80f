"""Working with lists of steps: finding legal ones, repairing refused ones, saving and replaying them."""
