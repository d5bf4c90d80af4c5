"""Tell the model where it is working, so that it need not spend its first steps finding out.

The snapshot is an event and no part of the system prompt. A later run adds only what has changed,
which keeps the provider's cache.
"""

import asyncio
import os
import platform
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from memex_cli.core.context import Context
from memex_cli.core.policy import Policy
from memex_cli.core.recorder import Recorder
from memex_cli.events import Environment, Event
from memex_cli.permissions.gate import Gate
from memex_cli.secrets.redactor import Redactor
from memex_cli.text import one_line, readable, tokens
from memex_cli.workspace import git_status, project
from memex_cli.workspace.files import list_files
from memex_cli.workspace.repository import Repository

_USERS_WORK = "Uncommitted when the session began"
_NOW = "Uncommitted now"
_PROGRAMS = ("python3", "python", "uv", "node", "rg", "docker", "gh", "chromium", "google-chrome")
_MOST_TOKENS = 380  # For all the lines together.
_UNCOUNTED = 850  # Bytes. With the labels' plain words, so few are fewer tokens than that.
_WIDEST = 320  # Characters of one line.
_LISTED_TOKENS = 60


@dataclass
class TellEnvironment(Policy):
    """Takes a snapshot before a run's first request."""

    recorder: Recorder
    gate: Gate
    is_chat: bool
    check: str  # The user's own, if there is one.
    _has_told: bool = False

    async def before_request(self, context: Context) -> Sequence[Event]:
        if self._has_told:
            return ()
        self._has_told = True
        found = dict(await asyncio.to_thread(lambda: list(self._facts())))
        last = self.recorder.store.latest(self.recorder.session, Environment)
        known = last.facts if isinstance(last, Environment) else {}
        # Redacted before it is cut, and so that it compares with what was stored.
        facts = {
            label: readable(self.recorder.redactor.text(text)) for label, text in found.items()
        }
        facts = _fitted(_with_users_work(facts, known, is_new=not context.step))
        told = tuple(label for label, text in facts.items() if known.get(label) != text)
        return [Environment(facts, told)] if told else ()

    def _facts(self) -> Iterator[tuple[str, str]]:
        repository = self.gate.sandbox.repository
        yield "Date", time.strftime("%Y-%m-%d, %A")
        yield "System", _system()
        yield from _git(repository, self.recorder.redactor)
        if not repository.is_too_wide:
            yield from _project(repository)
        if self.check:
            yield "The user's check, which runs when you finish", self.check
        yield "Sandbox", self._sandbox()
        yield "User", self._user()

    def _sandbox(self) -> str:
        sandbox = self.gate.sandbox
        if not sandbox.layout:
            return "none, so commands can reach all that the user can"
        own = (sandbox.repository.root, sandbox.repository.common)
        folders = [] if sandbox.is_read_only else ["the repository"]
        folders += [str(folder) for folder in sandbox.shared if folder not in own]
        network = (
            "the network is open"
            if sandbox.network
            else "no network, but the user can open your ports on localhost"
        )
        can_grant = self.gate.ask and self.gate.mode != "all"
        more = "The user can grant more" if can_grant else "Nobody can grant more"
        folders.append(f"$TMPDIR ({sandbox.layout.temporary})")
        return f"{network}. {more}. Writes only in {', '.join(folders)}"

    def _user(self) -> str:
        if self.is_chat:
            return "in a chat with you, and can answer"
        return "has left you to work unattended, and will read your report"


def _with_users_work(facts: dict[str, str], known: dict[str, str], is_new: bool) -> dict[str, str]:
    """Keep apart what was uncommitted before the agent began, since that is not its own."""
    if _NOW not in facts:
        return facts
    at_start = facts[_NOW] if is_new else known.get(_USERS_WORK)
    labelled = {}
    for label, text in facts.items():
        if label == _NOW and at_start:
            labelled[_USERS_WORK] = at_start
        if label != _NOW or text != at_start or _NOW in known:
            labelled[label] = text
    return labelled


def _fitted(facts: dict[str, str]) -> dict[str, str]:
    """Cut the longest facts until all fit."""
    width = _WIDEST
    while True:
        cut = {label: one_line(text, width) for label, text in facts.items()}
        told = "\n".join(f"{label}: {text}" for label, text in cut.items())
        if tokens.at_most(told) <= _UNCOUNTED or tokens.fits(told, _MOST_TOKENS):
            return cut
        width = width * 9 // 10


def _system() -> str:
    name = f"macOS {platform.mac_ver()[0]}" if platform.system() == "Darwin" else platform.system()
    with suppress(OSError):
        name += f" ({platform.freedesktop_os_release()['PRETTY_NAME']})"
    programs = ", ".join(filter(shutil.which, _PROGRAMS)) or "none"
    missing = "" if shutil.which("rg") else "; no rg"
    return f"{name}, {platform.machine()}; on PATH: {programs}{missing}"


def _git(repository: Repository, redactor: Redactor) -> Iterator[tuple[str, str]]:
    if not repository.git:
        yield "Git", "this is no repository"
        return
    operation = git_status.operation_under_way(repository)
    under_way = f", in the middle of {operation}" if operation else ""
    yield "Git", f"on {repository.branch}{under_way}"
    yield _NOW, _changes(git_status.uncommitted(repository))
    commits = map(redactor.text, git_status.latest_commits(repository, 3))
    yield "Latest commits", "; ".join(one_line(commit, 80) for commit in commits) or "none"


def _changes(changes: list[tuple[str, str]] | None) -> str:
    if changes is None:
        return "unknown; see git status"
    names = [name if state == "modified" else f"{name} ({state})" for name, state in changes[:50]]
    shown = tokens.take(names, _LISTED_TOKENS, tokens.estimate)
    if len(shown) < len(changes):
        return f"{len(changes):,} paths: {', '.join([*shown, '…'])}"
    return ", ".join(shown) or "nothing"


def _project(repository: Repository) -> Iterator[tuple[str, str]]:
    files = list_files(repository)
    managers, environments, checks = [], [], []
    for part in project.parts(repository, files):
        place = "" if part.folder == repository.folder else f" in {repository.name(part.folder)}/"
        managers += [f"{manager}{place}" for manager in part.managers]
        if part.checks:
            checks.append(", ".join(part.checks) + place)
        if part.virtual_environment:
            environments.append(repository.name(part.folder / part.virtual_environment))
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    if active:
        name = repository.name(repository.resolve(active))
        environments = [f"{name} (active)", *(one for one in environments if one != name)]
    facts = {
        "Languages": ", ".join(project.languages(files)),
        "Package manager": ", ".join(managers),
        "Virtual environment": ", ".join(environments),
        "Likely checks": "; ".join(checks),
    }
    yield from ((label, text) for label, text in facts.items() if text)
