"""Run the memory's model outside any run, with progress and a bill."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

from msgspec import structs

from memex_cli.cli.here import repository
from memex_cli.cli.progress import Progress
from memex_cli.core.limits import Limits
from memex_cli.core.recorder import Recorder
from memex_cli.events import Event
from memex_cli.events.usage import Bill
from memex_cli.memory.longterm.ask import Answer, Inquiry
from memex_cli.memory.longterm.episodes import episode_of
from memex_cli.memory.longterm.learner import Learner
from memex_cli.memory.longterm.memories import Memories
from memex_cli.session.memory import searchers, side_model
from memex_cli.session.resolve import given, kept_from, load_config, redactor_for
from memex_cli.store import OUTSIDE, Session


class MemoryRunner:
    def __init__(
        self, longterm: Memories, flags: Mapping[str, Any], session: int | None, quiet: bool
    ) -> None:
        """Load the settings. With no model named anywhere, use that of `session`."""
        self.bill = Bill()
        self.recorded: list[Event] = []
        self._progress = Progress("memex", quiet)
        kept: dict[str, Any] = {}
        model = ""
        if session and longterm.store:
            was, model = kept_from(
                longterm.store, session, repository(), flags, self._progress.warn
            )
            kept = {key: was[key] for key in was.keys() & {"model", "api_base"}}
        config = load_config(repository(), kept | given(flags), self._progress.warn, model)
        settings = config.settings
        if flags["model"]:
            settings = structs.replace(settings, memory_model=None, memory_api_base=None)
        elif flags["api_base"]:
            settings = structs.replace(settings, memory_api_base=settings.api_base)
        self._settings = settings
        self._longterm = replace(longterm, with_user=settings.memory_user)
        self._limits = Limits(settings.max_steps, settings.max_cost)
        self._redactor = redactor_for(settings, config.repository)
        self._searcher = searchers(settings, self._progress.on_delta)

    def _observe(self, event: Event) -> None:
        self.recorded.append(event)
        self.bill.observe(event)
        self._limits.observe(event)

    async def learn(self, session: Session) -> None:
        store = self._longterm.store
        assert store
        async with AsyncExitStack() as stack:
            stack.enter_context(store.driving(session.id))
            recorder = Recorder(store, session.id, self._redactor, self._observe)
            # A run that died never got to record its episode.
            state = "crashed" if session.state == "running" else session.state
            recorder.record(*filter(None, [episode_of(store, recorder.context, state)]))
            side = await side_model(stack, self._settings, self._progress.on_delta)
            learner = Learner(
                recorder, self._longterm, side, self._searcher(store), self._limits.reached
            )
            await learner.learn(is_done=state == "done")

    async def ask(self, question: str) -> Answer:
        store = self._longterm.store
        assert store

        def record(draft: Event) -> None:
            self._observe(*store.append(OUTSIDE, self._redactor.event(draft)))

        if not (store.sessions() or self._longterm.standing()):
            return Answer()
        async with AsyncExitStack() as stack:
            side = await side_model(stack, self._settings, self._progress.on_delta)
            inquiry = Inquiry(self._longterm, side, self._searcher, record, self._limits.reached)
            return await inquiry.ask(self._redactor.text(question))

    def close(self) -> None:
        self._progress.close()
