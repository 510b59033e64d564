"""transformers' `Trainer`, and the trainers built on it."""
