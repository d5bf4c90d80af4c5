"""The tools that act on the repository."""
