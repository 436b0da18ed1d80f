"""Small changes to sibling nests, which the beam combines."""
