"""Edits as data, and their application with libcst.

`apply`, `edits`, `draft`, `style`, `imports` and `comments` are quick to import. The rest import
libcst.
"""
