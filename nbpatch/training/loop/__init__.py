"""Hand-written training loops: what is stepped, where, and how often."""
