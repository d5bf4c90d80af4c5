"""Tell what the model had answered when a run stopped."""

from memex_cli.core.context import Context
from memex_cli.events import Event, Notice, Reply


def is_parting(reply: Reply, following: Event) -> bool:
    """Whether a run ends on a reply that hands over, or says what blocks the work.

    The notice that follows such a reply is for the model of a later run.
    """
    is_answer = reply.ending == "complete" and not reply.calls
    return is_answer and isinstance(following, Notice) and reply.index in following.sources


def parting_words(context: Context) -> str:
    """Return the text of such a reply, if the run has ended on one."""
    match [entry.event for entry in context.entries[-2:]]:
        case [Reply() as reply, following] if is_parting(reply, following):
            return reply.text
    return ""
