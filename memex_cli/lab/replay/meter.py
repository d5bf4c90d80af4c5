"""Price requests as a provider with a prompt cache does."""

from dataclasses import dataclass, field

from memex_cli.core.context import FRAMING
from memex_cli.events import Reply, to_json
from memex_cli.protocols import Message, Request
from memex_cli.text import tokens

CACHED, FRESH, OUTPUT = 0.1, 1.25, 5.0  # Against the price of plain input.
_READING_CALL = 40  # Tokens.


@dataclass
class Meter:
    """Bills one role. The messages that open a request as they did the one before are cached."""

    shortest: int = 0  # A shared opening of fewer tokens is not cached.
    cached: int = 0
    fresh: int = 0
    output: int = 0
    _sent: list[Message] = field(default_factory=list)
    _sizes: list[int] = field(default_factory=list)

    @property
    def cost(self) -> float:
        return self.cached * CACHED + self.fresh * FRESH + self.output * OUTPUT

    def detour(self, record: int) -> float:
        """Return the cost of one more step, which reads a record after the last request."""
        return sum(self._sizes) * CACHED + _READING_CALL * OUTPUT + (_READING_CALL + record) * FRESH

    def charge(self, request: Request, reply: Reply) -> int:
        """Add a call to the bill, and return the tokens of its request."""
        schemas = "\n".join(map(to_json, request.tools))
        messages = [Message("user", f"{request.system}\n{schemas}".strip()), *request.messages]
        same = 0
        for now, before in zip(messages, self._sent, strict=False):
            if now is not before and now != before:
                break
            same += 1
        self._sent = messages
        self._sizes[same:] = map(_tokens, messages[same:])
        total = sum(self._sizes)
        shared = sum(self._sizes[:same])
        cached = shared if shared >= self.shortest else 0
        self.cached += cached
        self.fresh += total - cached
        self.output += _tokens(Message("assistant", reply.text, reply.calls))
        self.output += tokens.recount(reply.reasoning)
        return total


def _tokens(message: Message) -> int:
    calls = (
        FRAMING + tokens.recount(call.name + to_json(call.arguments)) for call in message.calls
    )
    return FRAMING + tokens.recount(message.text) + sum(calls)
