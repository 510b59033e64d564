"""Turns a wanted change of a run into edits."""
