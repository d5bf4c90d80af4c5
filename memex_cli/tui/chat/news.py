"""Show what the agent's thread reports: its events, its sub-agents' events, and streamed text."""

from dataclasses import dataclass

from textual.message import Message

from memex_cli.events import CallStarted, Event
from memex_cli.protocols import Delta
from memex_cli.tui.chat.conversation import Conversation
from memex_cli.tui.chat.status import Status


@dataclass
class News(Message):
    """An event or a delta, posted to the screen from the agent's thread."""

    item: Event | Delta
    is_childs: bool = False

    @property
    def doing(self) -> str | None:
        """What this shows to be under way. A warning shows nothing."""
        match self.item:
            case Delta(kind="retry" | "warning"):
                return None
            case Delta(kind=kind, text=text):
                known = {"text": "writing", "reasoning": "thinking", "call": "writing a call"}
                return known.get(kind, text)
            case _ if self.is_childs:
                return "waiting for a sub-agent"
            case CallStarted(tool=tool):
                return f"running {tool}"
        return "working"

    async def show(self, conversation: Conversation, status: Status) -> None:
        match self.item:
            case Delta(kind="text", text=text):
                await conversation.stream(text)
            case Delta(kind="reasoning", text=text):
                await conversation.think(text)
            case Delta(kind="retry" | "warning" as kind, text=text):
                if kind == "retry":
                    await conversation.void()
                await conversation.note(text, "warning")
            case Delta():
                pass
            case event if self.is_childs:
                await conversation.show_child(event)
            case event:
                status.observe(event)
                await conversation.show(event)
