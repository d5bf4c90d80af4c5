"""A terminal coding agent for long tasks that keeps every piece of evidence."""

# ruff: noqa: F403, F405 (`__all__` is the list, and a test holds it to `memex_cli.api`)

__version__ = "0.6.0"
__all__ = [
    "Action",
    "Answer",
    "Archive",
    "Context",
    "Delta",
    "Deny",
    "Hit",
    "Memex",
    "MemexError",
    "Model",
    "OnDelta",
    "Options",
    "Policy",
    "Question",
    "Request",
    "Result",
    "Run",
    "Session",
    "Tool",
    "ToolError",
    "UsageError",
    "open_store",
    "tool",
]

TYPE_CHECKING = False  # Type checkers know the name, and `typing` is slow to import.
if TYPE_CHECKING:
    from memex_cli.api import *
else:

    def __getattr__(name):
        """Load the API on first use, since the command passes through here and needs none of it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from memex_cli import api

        return getattr(api, name)

    def __dir__():
        return [*globals(), *__all__]
