"""Edits that mend the causes of a stuck loss, as data."""
