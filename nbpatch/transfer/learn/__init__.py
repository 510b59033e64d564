"""Turn a hand edit into a recipe."""
