"""A terminal coding agent for long tasks that keeps every piece of evidence."""

__version__ = "0.1.0"
