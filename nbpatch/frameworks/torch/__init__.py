"""Plain PyTorch: hand-written loops, and optimizers handed to an external one."""
