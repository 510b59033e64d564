"""The examination, which runs in the notebook's process and records evidence. It judges nothing.

That process has torch but perhaps no nbpatch, so this package uses relative imports, and only of
itself and the probe.
"""
