"""What all nests get before a recipe is tried, and the shapes that recipes look for."""
