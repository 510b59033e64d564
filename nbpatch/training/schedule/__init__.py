"""The learning rate over the course of a run."""
