"""What drives a compilation: the pipeline, the cache, the measurement of this computer, and tuning records."""
