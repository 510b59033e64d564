"""Carry an experiment's set-up elsewhere: `learn`, `compare` and `migrate`."""
