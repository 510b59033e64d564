"""Find why a run does not learn, mend it, and prove the mend."""
