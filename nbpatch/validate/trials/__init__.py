"""Trials: runs of a notebook with some edits and a seed, and what is concluded from them."""
