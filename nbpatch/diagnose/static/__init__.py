"""`diagnose --no-run`: the causes that the code and the saved outputs show. It needs no torch."""
