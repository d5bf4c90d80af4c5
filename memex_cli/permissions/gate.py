"""Decide which calls run, which are put to the user, and which never run."""

import json
import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from memex_cli.config.settings import Approval
from memex_cli.core.context import Context
from memex_cli.core.policy import Policy
from memex_cli.errors import ToolError
from memex_cli.events import Call, Event, Stopped
from memex_cli.permissions.discards import discarded_by
from memex_cli.permissions.reading import surely_reads, why_not_read_only
from memex_cli.permissions.refusals import Refusal, Refusals
from memex_cli.permissions.rules import AllowList, Rule
from memex_cli.protocols import Action
from memex_cli.sandbox.sandbox import Sandbox
from memex_cli.text.documents import expanded
from memex_cli.workspace.protected import credentials, is_under, within

_REACH = {"sandbox": "in the sandbox", "network": "with network", "full": "with no sandbox"}
_DOT_FILE = "among your dot-files"
_CREDENTIALS = "This file holds credentials, and is closed to you."
_PROTECTED = (
    "Git's hooks and config, memex's store and settings, and agents' hooks and MCP servers with "
    "their scripts are the user's alone. Tell the user what to change there."
)
_DECLINED = "The user declined this call."
_REDIRECTED = "Not run: the user declined a call of this reply, and says what to do instead."
_NOBODY = "This needs the user's approval, and nobody is there to ask. Do what you can without it."
_NO_MORE = (
    "Under --approve all nothing may reach past the sandbox. Do what you can inside it, where a "
    "command runs if you leave out `access`, or tell the user what you need: they can resume "
    "with --network, --add-dir or --sandbox off."
)
_NOT_DISCARDED = (
    "Not run: this would discard {}. That needs the user's approval, and nobody is there to ask. "
    "Do not discard it by other means. Set it aside instead, as with `git stash` or a new branch, "
    "or name just the files that you made, or tell the user what you would have run."
)
_NOT_READ = (
    "Dot-files in the home folder may hold credentials, and are closed to you. If the task needs "
    "this one, tell the user: they can open its folder with --add-dir."
)


@dataclass(frozen=True)
class Question:
    call: Call
    subject: str  # The command, where the path really leads, or an MCP tool's arguments.
    reach: str
    rules: Sequence[Rule] = ()  # What the answer `always` would save.
    diff: str = ""
    discards: Sequence[str] = ()  # The work that a command would throw away, in words.
    reason: str = ""  # The model's own account of why it asks. Nothing has checked it.
    doubt: str = ""  # Why a hook has it asked.
    asker: str = ""  # The sub-agent, if it is one's call.
    can_last: bool = False  # The answer `session` would open the network for the session.
    is_routine: bool = False  # It keeps to the usual reach, and discards nothing.

    @property
    def warnings(self) -> list[str]:
        losses = [f"This would discard {loss}." for loss in self.discards]
        asker = f"This is a call of the sub-agent {self.asker}." if self.asker else ""
        return [line for line in (asker, self.doubt, *losses) if line]

    @property
    def offers(self) -> list[str]:
        """What the answers `always` and `session` would allow."""
        saved = [f"Always would save, for this repository: {rule}" for rule in self.rules]
        opened = "Session would open the network to every command, until you leave."
        return [*saved, opened] if self.can_last else saved


# With `instead`, the user has sent a message, and the reply's other calls wait for it to be read.
Answer = Literal["yes", "no", "always", "session", "instead"]
Ask = Callable[[Question], Awaitable[Answer]]


@dataclass
class Gate(Policy):
    """Approves each call by the mode, the saved rules or the user's answer.

    Calling it returns None to allow a call, or the reason for refusing.
    """

    sandbox: Sandbox
    rules: AllowList
    mode: Approval
    ask: Ask | None  # None when nobody is there.
    is_planning: bool = False
    # Is told before each command whether the sandbox is to hold it to reading.
    hold_to_reading: Callable[[bool], None] = lambda is_held: None
    refusals: Refusals = field(default_factory=Refusals)
    is_read_only: bool = False  # As in plan mode, but commands are asked about as usual.
    parent: "Gate | None" = None
    _is_redirected: bool = False
    _has_asked: bool = False  # About the call that is being decided.

    async def __call__(self, call: Call, action: Action) -> str | None:
        if self.parent:  # The user may change the mode at any time.
            self.mode = self.parent.mode
        refusal = await self._decide(call, action)
        if refusal is None:
            self.refusals.note_allowed(action)
        return refusal

    async def before_request(self, context: Context) -> Sequence[Event]:
        if self.parent and self._is_redirected:
            self.parent._is_redirected = True
            return [
                Stopped("interrupted", "The user declined one of its calls, and has a message.")
            ]
        self._is_redirected = False
        return ()

    def of_child(self, is_read_only: bool, hold_to_reading: Callable[[bool], None]) -> "Gate":
        """Return a sub-agent's gate, which allows nothing that this one would not."""
        return replace(
            self,
            hold_to_reading=hold_to_reading,
            refusals=Refusals(parent=self.refusals),
            is_read_only=is_read_only,
            parent=self,
        )

    @property
    def _must_not_write(self) -> bool:
        return self.is_planning or self.is_read_only

    def lets_memex_read(self, written: str) -> bool:
        """Whether a path leads to a file of the repository that the model may read unasked."""
        try:
            path = self.sandbox.locate(written)
        except (OSError, ValueError):
            return False
        is_inside = is_under(path, [self.sandbox.repository.root])
        return is_inside and not (within(path, credentials()) or self._is_closed(written, path))

    async def _decide(self, call: Call, action: Action) -> str | None:
        if self._is_redirected and not action.is_read_only:
            return _REDIRECTED
        refusal = why_not_read_only(call, action, self.sandbox) if self._must_not_write else None
        if refusal:
            mode = "You are read-only" if self.parent else "Plan mode changes nothing"
            return f"{mode}. {refusal}"
        self._has_asked = False
        if action.effect == "execute":
            refusal = await self._command(call, action)
        elif action.effect == "external":
            refusal = await self._external(call, action)
        else:
            refusal = await self._files(call, action)
        if action.doubt and not (refusal or self._has_asked):
            return await self._ask_user(Question(call, action.subject, ""), action)
        return refusal

    async def _files(self, call: Call, action: Action) -> str | None:
        """Judge every path of a call before asking about any, since a diff shows them all.

        The paths that reach equally far are one question.
        """
        subjects: dict[str, list[str]] = {}  # By their reach.
        for written in action.paths:
            for verdict in self._judge(call, action, written):
                if isinstance(verdict, str):
                    return f"{written}: {verdict}" if len(action.paths) > 1 else verdict
                if verdict:
                    subjects.setdefault(verdict.reach, []).append(verdict.subject)
        # Dot-files come first, as an error in the preview for any other question may quote them.
        for reach in sorted(subjects, key=lambda reach: (reach != _DOT_FILE, not reach)):
            subject = ", ".join(dict.fromkeys(subjects[reach]))
            is_routine = not reach and ".git" not in subject.lower().split("/")
            refusal = await self._ask_user(
                Question(call, subject, reach, is_routine=is_routine), action
            )
            if refusal:
                return f"{subject}: {refusal}" if len(action.paths) > 1 else refusal
        return None

    def _judge(self, call: Call, action: Action, written: str) -> Iterator[Question | str | None]:
        """Yield for each file that a path touches a question, a refusal, or None to allow it."""
        path = self.sandbox.locate(written)
        unmapped = self.sandbox.repository.resolve(written)  # A read may fall back to it.
        secret = credentials()
        if within(path, secret) or within(unmapped, secret):
            yield _CREDENTIALS
        elif action.effect != "write":
            yield self._read(call, written, path if os.path.lexists(path) else unmapped)
        else:
            yield self._write(call, written, path)
            link = self.sandbox.locate(str(Path(written).parent)) / Path(written).name
            if call.name == "apply_patch" and link.is_symlink():  # It can remove the link itself.
                yield _CREDENTIALS if within(link, secret) else self._write(call, written, link)

    async def _command(self, call: Call, action: Action) -> str | None:
        sandbox = self.sandbox
        access = sandbox.granted(action.access)
        is_usual = access == sandbox.granted("sandbox")
        is_free = self.mode == "all" or (self.mode == "edits" and sandbox.layout)
        is_look = is_usual and self.mode == "ask" and self._only_reads(call, action.subject)
        self.hold_to_reading(bool(sandbox.layout) and (self._must_not_write or is_look))
        if is_usual and (self.mode == "all" or self.is_planning or is_look):
            return None
        folders = [sandbox.repository.root, *sandbox.shared]
        discards = discarded_by(action.subject, sandbox.repository, folders)
        if is_usual and is_free and not discards:
            return None
        missing = self.rules.missing(action.subject, access)
        if not missing:
            return None
        question = Question(
            call,
            action.subject,
            _REACH[access],
            missing,
            discards=discards,
            can_last=access == "network" and not is_usual,
            is_routine=is_usual and not discards,
        )
        return await self._ask_user(question, action)

    def _only_reads(self, call: Call, line: str) -> bool:
        """Whether a command only reads, and there is a sandbox to hold it to that."""
        return call.name == "shell" and bool(self.sandbox.layout) and surely_reads(line)

    async def _external(self, call: Call, action: Action) -> str | None:
        """Decide on a call of an MCP server's tool.

        Naming a server grants its reach, as `--network` does. Its hints are not believed.
        """
        missing = self.rules.missing_for_tool(call.name)
        if not self._must_not_write and (self.mode == "all" or not missing):
            return None
        arguments = json.dumps(call.arguments, indent=2, ensure_ascii=False)
        question = Question(call, arguments, "outside the sandbox", missing, is_routine=True)
        if self._must_not_write:  # Nothing holds a server to reading, so the user judges each call.
            question = Question(call, arguments, "which nothing holds to reading")
        return await self._ask_user(question, action)

    def _read(self, call: Call, written: str, path: Path) -> Question | str | None:
        if not self._is_closed(written, path):
            return None
        if self.mode == "all" or self.ask is None:
            return _NOT_READ
        return Question(call, str(path), _DOT_FILE)

    def _write(self, call: Call, written: str, path: Path) -> Question | str | None:
        if within(path, self.sandbox.protected.paths()):
            return _PROTECTED
        repository = self.sandbox.repository
        is_inside = self._is_writable(path)
        is_closed = self._is_closed(written, path)
        if self.mode == "all" and ((is_inside and not is_closed) or not self.sandbox.layout):
            return None
        if is_closed:
            return Question(call, str(path), _DOT_FILE)
        # The repository's own git directory is safe from here on, but a nested one is not.
        if self.mode == "edits" and is_inside and ".git" not in map(str.lower, path.parts):
            return None
        outside = "outside any project" if repository.is_too_wide else "outside the repository"
        return Question(call, repository.name(path), "" if is_inside else outside)

    def _is_writable(self, path: Path) -> bool:
        layout = self.sandbox.layout
        return is_under(path, layout.writable if layout else self.sandbox.shared)

    def _is_closed(self, written: str, path: Path) -> bool:
        view = self.sandbox.home.view()
        layout = self.sandbox.layout
        if layout and within(path, [layout.temporary, layout.cache]):
            return False
        # A link deep in a closed folder may lead to a file that nothing else marks as closed.
        named = self.sandbox.repository.folder / expanded(written)
        link = self.sandbox.repository.resolve(str(named.parent)) / named.name
        is_open = is_under(path, view.opened)
        return view.closes(path) or (link != path and view.closes(link) and not is_open)

    async def _ask_user(self, question: Question, action: Action) -> str | None:
        if action.is_cleared and question.is_routine and not action.doubt:
            return None
        if self.mode == "all" or self.ask is None:
            return self._refuse(question, action)
        try:
            diff = action.preview()
        except ToolError:
            if question.reach != _DOT_FILE:
                raise
            diff = ""  # The error may quote the file, so the user is asked first.
        self._has_asked = True
        question = replace(question, diff=diff, reason=action.reason, doubt=action.doubt)
        answer = await self.ask(question)
        if answer == "always":
            self.rules.save(question.rules)
        elif answer == "session" and question.can_last:
            self.sandbox.network = True
        self._is_redirected = answer == "instead"
        return _DECLINED if answer in ("no", "instead") else None

    def _refuse(self, question: Question, action: Action) -> str:
        """Refuse a call that nobody can be asked about, and note what would have let it run."""
        if self._must_not_write:  # A plan or a report can be made without it.
            return _NOBODY
        if action.doubt:
            self.refusals.note_refused(Refusal(action, f"{action.doubt} Resume at a terminal."))
            return f"{action.doubt} {_NOBODY}"
        self.refusals.note_refused(self._refusal(question, action))
        if self.mode == "all":
            return _NO_MORE
        return _NOT_DISCARDED.format("; ".join(question.discards)) if question.discards else _NOBODY

    def _refusal(self, question: Question, action: Action) -> Refusal:
        sandbox = self.sandbox
        access = sandbox.granted(action.access)
        if action.effect == "write" and question.reach:
            return Refusal(action, "To let it write there, resume with --add-dir FOLDER.")
        if action.effect == "execute" and access != sandbox.granted("sandbox"):
            flags = "--network" if access == "network" else "--sandbox off --yes"
            return Refusal(action, f"Resume at a terminal to be asked, or with {flags}.")
        remedy = "Nobody was there to ask. Resume at a terminal, or with --yes."
        if action.effect != "execute" or (self.mode == "edits" and sandbox.layout):
            return Refusal(action, remedy)
        if not sandbox.layout:
            remedy += " With no sandbox, that lets commands do anything."
        is_hopeless = self.mode == "edits" and not self.rules.allow_commands()
        return Refusal(action, remedy, of_any_command=True, is_hopeless=is_hopeless)
