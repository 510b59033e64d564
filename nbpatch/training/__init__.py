"""Describes the training runs in a trace. Nothing here makes an edit."""
