"""Make a fact: whose words it is, what it rests on, and what it may replace."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from memex_cli import verdicts
from memex_cli.bash.file_reads import printed_by
from memex_cli.errors import UsageError
from memex_cli.events import Author, Event, Remembered, UserMessage, WithOutput
from memex_cli.memory.longterm.memories import Memories, Memory, memories_of
from memex_cli.memory.records import file_digest, folder_of
from memex_cli.memory.reminders.bans import bans_in
from memex_cli.memory.search.words import sentences
from memex_cli.secrets.redactor import PLACEHOLDER, Redactor
from memex_cli.store import OUTSIDE, Store
from memex_cli.text import one_line, readable, seconds_in, valid

LONGEST = 2000
_FILES, _LARGEST_FILE, _TASK = 8, 5_000_000, 500
_LETTERS = re.compile(r"[^\W\d_]")
_STATES = re.compile(r"(?i)\b(is|are|was|were|has|have|runs?|uses|lives|works|listens|needs)\b")
_ORDERS = re.compile(
    r"(?i)\b(never|always|must|only|should|avoid|prefer|no|not|me|please|ask)\b|n.t\b|^(use|run)"
)
_WISHES = re.compile(
    r"(?i)\b(never|always|prefer|please|I (want|like))\b"
    r"|^(use|run|keep|write|avoid|ask|do not|don.t|no|reply|answer|respond|follow|make sure)\b"
    r"|\b(commits?|messages|replies|answers|comments|PRs)\b.{0,30}\b(must|should)\b"
    r"|^(не |\w+(ай|уй|ши)(те)?\b)|^(用|别)|回复|お願い|ください"
    r"|\b(nie|immer|toujours|jamais|siempre|nunca|всегда|никогда)\b"
    r"|不要|禁止|总是|始终|必须|务必|请|必ず|常に|ないで|항상|절대"
)
_CHECK = r"(?:tests?|test suite|build|lint(?:er|ing)?|type ?checks?)"
_HOW_TO_CHECK = re.compile(
    rf"(?i)\b{_CHECK} (?:\w+ ){{0,3}}?(?:runs?|needs?|requires?|with|by|via|using|must)\b"
    rf"|\b(?:to|run|runs|before) (?:the |all )?(?:\w+ )?{_CHECK}\b"
    rf"|\b{_CHECK}(?::| command\b)|(?:тест|сборк)\w* (?:запуска|команд)"
    r"|\b(?:built|tested|linted) (?:with|by)\b"
    r"|(?:测试|构建|编译|テスト|ビルド).{0,12}(?:运行|命令|実行)|(?:运行|执行).{0,6}(?:测试|构建)"
)
_CHANGED = "changed"  # In place of the hash of a file that is already not as its source saw it.
_LONGEST_SPAN = 100 * 365 * 86400


def checked(text: str, redactor: Redactor) -> str:
    """Return a memory's text cleaned up, or raise if it is empty, too long or holds a secret."""
    text = readable(valid(text)).strip()
    if not text or len(text) > LONGEST:
        raise UsageError(
            f"A memory is 1 to {LONGEST:,} characters long, and this is {len(text):,}."
        )
    if PLACEHOLDER.search(redactor.text(text)):
        raise UsageError("That holds a secret, so it was not remembered. Say where to find it.")
    return text


def lifetime(span: str) -> int:
    """Return the seconds after which a fact is to expire, from a span such as `30d`."""
    seconds = int(seconds_in(span))
    if not seconds:
        raise UsageError(f"{span!r} is not a time span. Write it as 12h, 30d, 6w or 1y.")
    return min(seconds, _LONGEST_SPAN)


def task_of(store: Store, session: int, end: int) -> str:
    message = store.latest(session, UserMessage, end)
    return one_line(message.text, _TASK) if isinstance(message, UserMessage) else ""


def author_of(text: str, sources: Sequence[Event], store: Store) -> Author:
    """Decide whose words a fact is.

    A model may cite any message, so only a user's whole sentences count as the user's.
    """

    def plain(words: str) -> list[str]:
        return [one.lower().rstrip(".!") for one in sentences(words)]

    messages = [e for e in sources if isinstance(e, UserMessage)]
    # A child's message is its parent's.
    messages = [e for e in messages if not store.session(e.index.session).is_child]
    said = {one for message in messages for one in plain(message.text)}
    own = plain(text)
    # `sentences` passes over a very long one, which must not come in beside the user's.
    is_all = _LETTERS.findall(" ".join(own)) == _LETTERS.findall(text.lower())
    if "\n" not in text and own and is_all and set(own) <= said:
        return "user"
    return "tool" if any(isinstance(event, WithOutput) for event in sources) else "agent"


def files_of(text: str, sources: Iterable[Event], store: Store, root: Path) -> dict[str, str]:
    """Hash the files that a fact names, and those that its sources show or run."""
    found: dict[str, str] = {}
    for folder in (root, Path.cwd()):
        found |= {name: file_digest(root / name) for name in _named(text, folder, root)}
    for event in sources:
        if isinstance(event, WithOutput):
            found |= _files_seen(event, folder_of(store, event, root), root)
    return dict(list(found.items())[-_FILES:])


def _files_seen(event: WithOutput, folder: Path, root: Path) -> dict[str, str]:
    """Return the files that an output shows or its command names, with their hashes as then."""
    output = event.output
    if output.patched:
        kept = (use for use in output.patched if use.digest)
        return {name: use.digest for use in kept for name in _inside([use.path], folder, root)}
    if output.file:
        return dict.fromkeys(_inside([output.file.path], folder, root), output.file.digest)
    printed = [] if output.failed else [one.path for one in printed_by(output.subject)]
    inside = _inside(printed, folder, root)
    found = {name: _CHANGED for name in inside if not os.path.lexists(root / name)}
    for name in _named(" ".join([*printed, output.subject]), folder, root):
        is_as_seen = (root / name).stat().st_mtime <= event.time
        found[name] = file_digest(root / name) if is_as_seen else _CHANGED
    return found


def _named(text: str, folder: Path, root: Path) -> Iterator[str]:
    for name in _inside(re.findall(r"[\w./-]*\w", text[:LONGEST]), folder, root):
        with suppress(OSError):
            if (root / name).is_file() and (root / name).stat().st_size <= _LARGEST_FILE:
                yield name


def _inside(words: Iterable[str], folder: Path, root: Path) -> list[str]:
    paths = (Path(os.path.realpath(folder / word)) for word in words)
    return [readable(str(path.relative_to(root))) for path in paths if path.is_relative_to(root)]


def _only_states(text: str) -> bool:
    return bool(_STATES.search(text)) and not (_ORDERS.search(text) or bans_in(text))


def is_wish(memory: Memory) -> bool:
    """Whether a fact is a standing wish: a person's words that do more than state something."""
    is_personal = memory.event.author in ("user", "team")
    text = memory.event.text
    return is_personal and bool(_WISHES.search(text) or bans_in(text) or memory.index[0] == "u")


def is_for_every_task(memory: Memory) -> bool:
    """Whether a fact is a standing wish, or says how to build, test or lint."""
    text = memory.event.text
    names_check = any(map(verdicts.is_check, re.findall(r"`([^`\n]{2,200})`", text)))
    return is_wish(memory) or names_check or bool(_HOW_TO_CHECK.search(text))


def replaceable(old: Memory, by_user: bool = False) -> Memory:
    """Return a memory if a model, or else the user, may replace it. Otherwise raise."""
    if old.ending:
        raise UsageError(f"{old.index} is already {old.ending.partition(':')[0]}.")
    # Otherwise a line planted in some output could talk a model out of a rule. To quote the user
    # earns it no right, since any sentence of theirs would do.
    is_rule = old.event.author in ("user", "team") and not _only_states(old.event.text)
    if not by_user and (is_rule or old.index[0] == "u"):
        raise UsageError(f"{old.index} is the user's own, and only they can change it.")
    return old


def remember(
    longterm: Memories,
    draft: Remembered,
    *,
    for_user: bool = False,
    sources: Sequence[str] = (),
    supersedes: str | None = None,
) -> Memory:
    """Save what the user themselves says, outside any session."""
    store = longterm.store
    old = replaceable(longterm.find(supersedes), by_user=True) if supersedes else None
    if sources and not store:
        raise UsageError("There are no sessions here yet, so there is nothing to cite.")
    if old and for_user and old.index[0] == "f":
        raise UsageError(f"{old.index} belongs to this repository, so leave out --user.")
    cited = [store.resolve(source) for source in sources if store]
    draft = replace(draft, sources=tuple(dict.fromkeys(event.index for event in cited)))
    if old:
        kept = old.event
        draft = replace(
            draft, kind=kept.kind, topic=kept.topic, supersedes=kept.number, operation="update"
        )
    if for_user or (old and old.index[0] == "u"):
        with longterm.users(write=True) as users:
            assert users
            draft = replace(draft, store=store.uuid if store and cited else "")
            return longterm.find(_save(users, "u", draft))
    assert store
    files = files_of(draft.text, cited, store, longterm.root)
    draft = replace(draft, files=files, task=old.event.task if old else "")
    return longterm.find(_save(store, "f", draft))


def _save(store: Store, letter: str, draft: Remembered) -> str:
    """Append a memory, unless the store has the same already, and return its index."""
    if not (draft.supersedes or draft.expires or draft.sources):
        for known in memories_of(store, letter):
            old = known.event
            is_same = old.text.split() == draft.text.split() and not (known.ending or old.expires)
            if is_same and (old.author, old.files) == (draft.author, draft.files):
                return known.index
    [event] = store.append(OUTSIDE, draft)
    assert isinstance(event, Remembered)
    return f"{letter}{event.number}"
