"""Drive an agent from a terminal: signals, progress and the exit code."""

import asyncio
import os
import signal
import termios
from collections.abc import Sequence
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import replace

import typer

from memex_cli.cli.hangup import hangup
from memex_cli.cli.options import RunOptions
from memex_cli.cli.output import EXIT_CODES, event_json, say_json
from memex_cli.cli.progress import Progress
from memex_cli.cli.questions import Questions
from memex_cli.core.loop import AgentCommand, Inbox
from memex_cli.core.policy import Policy
from memex_cli.events import Event, Stopped
from memex_cli.memory.reminders.answers import answer_of
from memex_cli.models.choose import SelectedModel, choose
from memex_cli.permissions.gate import Answer, Question
from memex_cli.session.answers import parting_words
from memex_cli.session.commands import SendMessage
from memex_cli.session.resolve import load_config, resumed_config
from memex_cli.session.runtime import Observer, Runtime
from memex_cli.session.spec import AgentSpec
from memex_cli.startup import uncollected
from memex_cli.store import Store
from memex_cli.workspace.repository import Repository


class Driver:
    def __init__(
        self,
        repository: Repository,
        options: RunOptions,
        command: str = "memex",
        session: int | None = None,
        policies: Sequence[Policy] = (),
        is_personal: bool = True,
    ) -> None:
        self._options = options
        self._session = session
        self._policies = policies
        self._progress = Progress(command, quiet=options.as_json)
        if session is None:
            self._config = load_config(repository, options.flags, self._progress.warn)
        else:
            with Store(repository.store, write=False) as store:
                self._config = resumed_config(
                    store, session, repository, options.flags, self._progress.warn
                )
        self._config = replace(self._config, is_personal=is_personal)
        self._inbox = Inbox()
        self._task: asyncio.Task[Stopped] | None = None
        self._answer = ""
        self._is_interrupted = False

    def run(self, message: str | None, attachments: Sequence[AgentCommand] = ()) -> None:
        """Run to the end and exit."""
        selected = choose(self._config.settings, os.environ)
        self._progress.announce(selected, self._config.settings)
        # Not `asyncio.run`, whose handler would put off a Ctrl+C during a download or an import.
        with closing(self._progress), closing(asyncio.new_event_loop()) as loop:
            work = loop.create_task(self._run(selected, message, attachments))
            try:
                stop = loop.run_until_complete(work)
            except KeyboardInterrupt:  # During start-up, which may have started servers.
                work.cancel()
                with suppress(asyncio.CancelledError):
                    if not work.done():
                        loop.run_until_complete(work)
                    work.exception()
                raise
            loop.run_until_complete(loop.shutdown_asyncgens())
        self._progress.finish(stop, self._answer, self._config.settings.plan)
        raise typer.Exit(EXIT_CODES[stop.reason])

    async def _run(
        self, selected: SelectedModel, message: str | None, attachments: Sequence[AgentCommand]
    ) -> Stopped:
        ask = self._ask if Questions.are_possible() else None
        observer = Observer(self._on_event, self._progress.on_delta, ask, self._progress.on_child)
        runtime = Runtime(self._config, observer, selected=selected)
        self._progress.watch(lambda: runtime.shell.running if runtime.shell else [])
        inbox = self._inbox
        if message is not None:
            inbox.append(SendMessage(message))
        inbox.extend(attachments)
        # A signal waits for start-up to end, unless that may mean loading a model for minutes.
        if not selected.name.startswith("hf/"):
            hangup.divert(self._interrupt)
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(runtime)
            with uncollected():
                opening = runtime.open_agent(AgentSpec(policies=self._policies), self._session)
                agent = await stack.enter_async_context(opening)
            asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self._interrupt)
            task = asyncio.create_task(agent.run(inbox=inbox))
            await asyncio.sleep(0)  # Cancelled before it starts, it would record no stop.
            self._task = task
            if self._is_interrupted or hangup.has_come:
                self._interrupt()
            stop = await self._task
            if stop.reason == "done":
                self._answer = answer_of(agent.recorder.store, agent.recorder.session)
            else:
                self._answer = parting_words(agent.context)
            return stop

    async def _ask(self, question: Question) -> Answer:
        answer: Answer = "no"
        with suppress(OSError, termios.error):
            answer, instead = await Questions(self._progress).ask(question)
            if instead:
                self._inbox.append(SendMessage(instead))
        if not os.isatty(0):  # The terminal has closed, which is neither a yes nor a no.
            self._interrupt()
            await asyncio.sleep(0)
        return answer

    def _interrupt(self) -> None:
        self._is_interrupted = True
        # Only once: what follows is short, and is what ends the commands and records the stop.
        if self._task and not self._task.cancelling():
            self._task.cancel()

    def _on_event(self, event: Event) -> None:
        if not self._task:  # The session has begun, so from here on its stop must be recorded.
            hangup.divert(self._interrupt)
        try:
            self._progress.on_event(event)
            if self._options.as_json:
                say_json(event_json(event))
        except OSError:  # Nobody is reading any more.
            self._interrupt()
