"""What drives a compilation: the pipeline, the cache, calibration, dispatch and tuning."""
