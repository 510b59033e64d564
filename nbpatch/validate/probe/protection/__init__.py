"""Keep a run from changing the user's files, by the strongest means that the system has."""
