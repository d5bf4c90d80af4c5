"""Read other agents' recordings as events. There is one module for each format."""

from memex_cli.transcripts.formats import Transcript

__all__ = ["Transcript"]
