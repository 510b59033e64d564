"""The plain data that every layer shares: places, problems, settings and outcomes."""
