"""Causes of a stuck loss that show without a run: in the code, and in saved outputs."""
