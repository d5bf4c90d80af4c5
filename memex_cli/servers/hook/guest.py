"""memex as a guest in a client's session: archive what is new, and then say what the memory would.

The import, the recall and the `mistake` rule are those of memex's own runs. No model is called.
"""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from memex_cli.config.settings import Settings
from memex_cli.core.context import Context
from memex_cli.core.fold import apply, fold, recalled_text
from memex_cli.errors import UsageError
from memex_cli.events import (
    Configured,
    Event,
    Index,
    Recalled,
    Reminder,
    Reply,
    UserMessage,
)
from memex_cli.memory.longterm.memories import Memories
from memex_cli.memory.longterm.recollection import Recollection
from memex_cli.memory.reminders.attempts import AttemptLog
from memex_cli.memory.reminders.lessons import signs_in
from memex_cli.memory.reminders.mistakes import Mistakes
from memex_cli.memory.reminders.reverts import Reverts
from memex_cli.memory.reminders.rules import HELD, RulePass
from memex_cli.memory.search.hybrid import HybridSearch
from memex_cli.models.catalog import USUAL_BUDGET
from memex_cli.protocols import Action, CallContext, Outcome
from memex_cli.secrets.redactor import Redactor
from memex_cli.servers.hook import log, signs
from memex_cli.servers.hook.exchange import Exchange
from memex_cli.servers.hook.handover import MOST_BYTES, Handover
from memex_cli.session.importer import Importer, Report
from memex_cli.session.resolve import load_settings, redactor_for
from memex_cli.store import OUTSIDE, Store, connection, folder
from memex_cli.text import valid
from memex_cli.transcripts import Transcript
from memex_cli.transcripts.calls import arguments_of, translate
from memex_cli.transcripts.formats import UnknownFormatError
from memex_cli.transcripts.items import Called
from memex_cli.workspace.repository import Repository

_LOCK_SECONDS = 4  # An import lets other writers in more often than this.
_RECALL_BUDGET = 24_000  # Its share for recall is what a client takes whole.
# What came after these may only now show that they were mistakes.
_RECENT_FAILURES, _RECENT_EVENTS = 10, 200
_NO_SESSION = Context(last=Index.of(OUTSIDE, 0))


def take(exchange: Exchange, here: Repository) -> None:
    settings = load_settings(here, {}, lambda warning: None)  # `doctor` gives those warnings.
    with connection.explained(here.store):
        folder.prepare(here.store)
        with connection.write_lock(here.store).acquire(timeout=_LOCK_SECONDS):
            pass  # The store itself would wait for minutes.
    # Hooks take turns, since each finds what is new by what the last one stored.
    turn = connection.lock(here.store.with_name("hook.lock"))
    with turn, Store(here.store, is_here=here.is_worktree_of) as store:
        guest = _Guest(exchange, here, settings, store, redactor_for(settings, here))
        asyncio.run(guest.take())


@dataclass
class _Guest:
    exchange: Exchange
    here: Repository
    settings: Settings
    store: Store
    redactor: Redactor
    session: int = OUTSIDE  # Until the transcript has a message.
    added: int = 0  # How many events this hook has archived.

    async def take(self) -> None:
        try:
            await self._archive()
        except UsageError as error:  # What earlier sessions have learned can still be told.
            self.exchange.faults.append(str(error))
        is_on = self.settings.memory != "off"
        if self.exchange.follows_compaction and self.session:
            facts = self._longterm.standing() if is_on else []
            self._say(Handover(self.store, self.session, facts).text())
        elif self.exchange.event == "UserPromptSubmit" and is_on:
            await self._recall(valid(self.exchange.text("prompt")))
        reminds = is_on and "mistake" not in self.settings.memory_skip
        if self.exchange.event == "PreToolUse" and reminds and self.session:
            await self._remind()
        afresh = self.exchange.opens_session or not signs.are_saved(self.here)
        signs.save(self.here, self._signs(afresh) if reminds else (), afresh)

    async def _archive(self) -> None:
        path = self.exchange.text("transcript_path")
        if not path:  # The user has told the client to keep none.
            return
        # Claude Code writes its transcript late. What it lacks now, a later hook finds.
        is_due = self.exchange.event == "Stop" or self.exchange.follows_compaction
        if not (is_due or Path(path).exists()):
            return
        try:
            transcript = Transcript(Path(path))
        except UnknownFormatError:
            if is_due:
                raise
            return
        is_live = not (is_due or self.exchange.event == "SessionEnd")
        budget = self.settings.budget or USUAL_BUDGET
        report = await Importer(self.store, self.redactor, budget, is_live).add(transcript)
        # A sub-agent may be at work even after its parent's turn.
        faults = (_faults(one, is_live or one is not report) for one in report.family())
        self.exchange.faults += dict.fromkeys(chain.from_iterable(faults))
        if report.is_refused:
            return
        if report.session and self.store.session(report.session).state != "erased":
            self.session = report.session
        self.added = report.added
        log.mark(transcript.format)

    async def _recall(self, request: str) -> None:
        """Recall by words alone: the user is waiting, and the embedder may need a download."""
        context = fold(self.store.window(self.session)) if self.session else _NO_SESSION
        context = apply(context, Reply(""))  # Earlier messages are no part of this request.
        context = apply(context, Configured("", _RECALL_BUDGET, "", "", ()))
        context = apply(context, UserMessage(request, index=context.next_index))
        policy = Recollection(self._longterm, lambda s: HybridSearch(s, "off", lambda text: None))
        for event in await policy.before_request(context):
            if isinstance(event, Recalled):
                self._say(recalled_text(event.lines), event)

    async def _remind(self) -> None:
        arguments = arguments_of(self.exchange.payload.get("tool_input"))
        name = self.exchange.text("tool_name")
        if name == "apply_patch":
            arguments = {"input": arguments.get("command")}
        call = translate(Called("", name, arguments), "", str(self.here.root))
        action = Action("write", "", _left_to_the_client)
        if call.name == "shell":
            action = Action("execute", valid(str(call.arguments.get("command"))), action.run)
        rules = RulePass(self.store, {"forbidden"}, self._longterm)
        # Where the session stands is all that this rule needs of its context.
        context = Context(last=Index.of(self.session, self.store.last_number(self.session)))
        for event in await rules.before_call(context, call, action):
            if isinstance(event, Reminder) and not self._was_said(event):
                text = event.text.removesuffix(HELD).rstrip()
                self._say(f"[memex reminder, not from the user] {text}", replace(event, text=text))

    def _was_said(self, reminder: Reminder) -> bool:
        """The call is not held, so it fails anew. A failure in the same words is the same news."""
        quotes = _quotes(self.redactor.text(reminder.text))
        earlier = self.store.of_type(self.session, Reminder)
        return bool(quotes) and any(quotes == _quotes(said.text) for said in earlier)

    def _say(self, text: str, record: Event | None = None) -> None:
        """Redact once more, since more secrets may be known than when a record was stored."""
        data = self.redactor.text(text).encode(errors="replace")
        self.exchange.answer = data[:MOST_BYTES].decode(errors="ignore")
        if record and self.session:
            self.store.append(self.session, self.redactor.event(record))

    def _signs(self, of_all: bool) -> Iterator[str]:
        """Yield the signs for each part of the `mistake` rule: of all, or of what may be new."""
        mistakes = Mistakes(self.store)
        yield from mistakes.signs() if of_all else mistakes.signs(self.added + _RECENT_FAILURES)
        for fact in self._longterm.standing():
            yield from signs_in(fact.event.text)
        if self.session:
            start = self.store.last_number(self.session) - self.added - _RECENT_EVENTS
            reverts = Reverts()
            for attempt in AttemptLog.of(self.store.events(self.session, start)).attempts:
                reverts.observe(attempt)
            yield from reverts.signs()

    @cached_property
    def _longterm(self) -> Memories:
        return Memories(self.store, self.here.root, self.settings.memory_user)


def _faults(report: Report, is_live: bool) -> Iterator[str]:
    """Say what an import has passed over. No later one reads those lines again."""
    transcript = report.transcript
    if report.is_refused:
        yield report.note
        return
    if is_live and transcript.ends_mid_line:
        transcript.skipped.pop()
    if transcript.skipped:
        yield transcript.flaws[0]
    if transcript.unknown:  # With no path or count, so that the log has it once.
        kinds = ", ".join(sorted(transcript.unknown))
        yield f"Passed over {transcript.format}'s records of unknown types: {kinds}."


def _quotes(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.startswith("> ")]


async def _left_to_the_client(context: CallContext) -> Outcome:
    raise AssertionError("Only the client runs its calls.")
