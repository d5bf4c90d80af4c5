"""The model of the memory's own calls: the pass, learning and `ask`."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from memex_cli.errors import ModelError
from memex_cli.events import Index, Reply, SideCall, ToolSchema, text_of
from memex_cli.protocols import Delta, Message, Model, OnDelta, Request


@dataclass
class SideModel:
    model: Model
    budget: int
    timeout: float
    on_delta: OnDelta = lambda delta: None
    is_guided: bool = False  # It can be held to a call, and is small enough to need that.
    is_in_process: bool = False  # It cannot serve a side call and a step at once.
    prompt: str = ""  # What it was trained with, in place of each role's instructions.
    one_call: bool = False  # Though guided, it was trained to make a whole pass in one reply.
    _has_warned: bool = False

    async def ask(
        self,
        role: str,
        system: str,
        messages: Sequence[Message],
        tools: tuple[ToolSchema, ...],
        sources: Iterable[Index],
        required: Sequence[ToolSchema] | None = (),
    ) -> tuple[Reply, SideCall]:
        """Return the reply and its record.

        A guided model must call a `required` tool, or any if none is named. With None it is free.
        """
        is_held = self.is_guided and required is not None
        must_call = tuple(tool.name for tool in required or tools) if is_held else ()
        sources = tuple(sources)
        if is_held and sources:
            tools = tuple(_citing(tool, sources) for tool in tools)
        request = Request(self.prompt or system, tools, tuple(messages), must_call)
        reply = await self.model.reply(request, self._pass_warning)
        return reply, SideCall(
            role, text_of(reply), reply.usage, messages[-1].text, sources=sources
        )

    def _pass_warning(self, delta: Delta) -> None:
        if delta.kind == "warning":
            self.on_delta(delta)

    @asynccontextmanager
    async def in_time(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self.timeout):
                yield
        except TimeoutError:
            raise ModelError(f"It took over {self.timeout:g} s (memory.timeout).") from None

    def warn(self, text: str) -> None:
        """Warn once, however often it fails."""
        if not self._has_warned:
            self._has_warned = True
            self.on_delta(Delta("warning", text))


def _citing(tool: ToolSchema, shown: Sequence[Index]) -> ToolSchema:
    """Limit a tool's `index` to those shown. Left free, a small model invents one."""
    properties = tool.parameters["properties"]
    if "index" not in properties:
        return tool
    citable = {"index": {"type": "string", "enum": list(map(str, shown))}}
    return replace(tool, parameters=tool.parameters | {"properties": properties | citable})
