"""Changes the peak rate, the warmup and the decay."""
