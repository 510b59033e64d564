"""The part of a trial that runs in the notebook's own Python.

Like the probe, it is loaded there by its path and uses relative imports only.
"""
