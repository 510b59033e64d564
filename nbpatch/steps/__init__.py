"""One module for each kind of recipe step, and the registry that finds it."""
