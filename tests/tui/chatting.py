"""Drive the chat as a user does, with a scripted model."""

import asyncio
from contextlib import asynccontextmanager, closing

from memex_cli.protocols import Delta
from memex_cli.tui.chat.screen import ChatScreen
from tests.support.script import ScriptedModel
from tests.tui.driving import MEDIUM, User, inspecting

FLAGS = {
    "model": "openai/scripted",
    "budget": 8000,
    "memory": "off",
    "sandbox": "off",
    "approve": "all",
    "embedder": "off",
}


class Streaming(ScriptedModel):
    """Streams each text. One that ends with `…` never finishes."""

    async def reply(self, request, on_delta):
        reply = await super().reply(request, on_delta)
        for start in range(0, len(reply.text), 7):
            on_delta(Delta("text", reply.text[start : start + 7]))
        if reply.text.endswith("…"):
            await asyncio.Event().wait()
        return reply


class Chatter(User):
    def __init__(self, pilot, chat, model):
        super().__init__(pilot)
        self.chat, self.requests = chat, model.requests

    def _is_busy(self):
        pumps = [self.app, *self.screen.walk_children(with_self=True)]
        return self.screen._callbacks or any(pump.message_queue_size for pump in pumps)

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                await self.pilot.pause(0.02)
        await self.settle()

    async def until_seen(self, text):
        try:
            await self.until(lambda: text in self.sees)
        except TimeoutError:
            raise AssertionError(f"{text!r} is not in\n{self.sees}") from None

    async def until_idle(self):
        await self.until(lambda: all(worker.is_finished for worker in self.app.workers))

    async def send(self, text):
        await self.type(text)
        await self.press("enter")

    async def say(self, text):
        await self.send(text)
        await self.until_idle()


@asynccontextmanager
async def chatting(
    project, *steps, size=MEDIUM, session=None, task=None, theme=None, waits=False, **flags
):
    model = Streaming(steps)
    screen = ChatScreen(project.repository, FLAGS | flags, session, task, model, waits)
    with closing(screen.runner):
        async with inspecting(
            project,
            size=size,
            first=screen,
            theme=theme,
            user=lambda pilot: Chatter(pilot, screen, model),
        ) as user:
            await user.until(lambda: screen.status.model)
            yield user
