"""Drive the inspector as a user does, and read what is on the screen."""

import os
from contextlib import asynccontextmanager

from memex_cli.tui.app import MemexApp
from memex_cli.tui.screens.inspector import InspectorScreen
from memex_cli.workspace.redaction import Redactor

LARGE, SMALL = (160, 48), (80, 24)


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def screen(self):
        return self.app.screen

    @property
    def strips(self):
        return self.screen._compositor.render_strips()

    @property
    def sees(self):
        return "\n".join(strip.text for strip in self.strips)

    @property
    def reads(self):
        """All the text of the viewer, also what is scrolled away."""
        return self.screen.viewer.text

    @property
    def step(self):
        return self.screen.timeline.step.number

    async def settle(self):
        """Showing a step waits for one refresh, and may then start a worker."""
        await self.pilot.pause()
        await self.pilot.pause()
        while any(not worker.is_finished for worker in self.app.workers):
            await self.pilot.pause()
        await self.pilot.pause()

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.settle()

    async def go_to(self, place):
        await self.press("g", *str(place), "enter")

    async def click(self, text, occurrence=0):
        rows = enumerate(self.sees.split("\n"))
        places = [(row.index(text), y) for y, row in rows if text in row]
        assert places, f"{text!r} is not in\n{self.sees}"
        await self.pilot.click(offset=places[occurrence])
        await self.settle()


@asynccontextmanager
async def inspecting(project, session=1, size=LARGE, first=None, theme=None):
    first = first or InspectorScreen(session)
    app = MemexApp(project.repository, Redactor(os.environ), first, theme)
    async with app.run_test(size=size, notifications=True) as pilot:
        user = User(pilot)
        await user.settle()
        yield user
