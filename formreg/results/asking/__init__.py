"""What is asked of a fit: predictions, tests, effects and resamples."""
