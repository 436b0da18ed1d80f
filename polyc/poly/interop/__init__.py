"""The model and its schedules in the formats of other tools: ISL's sets and trees, and OpenScop."""
