"""Quote the user's messages in a handover. No compaction paraphrases their words."""

from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import structs

from memex_cli.core import pastes
from memex_cli.core.fold import attached_text
from memex_cli.events import Attached, Event, Index, Part, Reply, UserMessage
from memex_cli.memory.compaction.agreement import LEANS, agreement, is_bare
from memex_cli.text import one_line, tokens

_EXCERPT = 120
_PASTED = 20_000  # Characters. Few people type so many.
# The reply that the current request answers is kept whole, unless it is longer than this.
_ANSWERED_SHARE, _ANSWERED_LEAST = 2.0, 200
_AGREED_SHARE = 1.2  # Beside the room, for the replies that earlier messages agree to.
_OPENING = 100  # Tokens. With less of a reply than this, a yes to it says nothing.


@dataclass(frozen=True)
class _Said:
    message: UserMessage
    answers: Reply | None
    attached: tuple[Attached, ...] = ()

    @cached_property
    def agreement(self) -> int:
        return agreement(self.answers.text, self.message.text) if self.answers else 0

    @cached_property
    def is_bare_yes(self) -> bool:
        return bool(self.agreement) and not self.attached and is_bare(self.message.text)

    @cached_property
    def whole(self) -> str:
        return _quote(self)

    @cached_property
    def words(self) -> str:
        """The message, or only what was typed around it if it holds a long paste."""
        if not self.message.preview and len(self.message.text) < _PASTED:
            return self.whole
        return _quote(self, "The user, in part", pastes.sentences(self.message.text))

    @cached_property
    def brief(self) -> str:
        excerpt = _quote(self, "The user, in part", one_line(self.message.text, _EXCERPT))
        return min(self.whole, excerpt, key=len)


class Messages:
    def __init__(self) -> None:
        self._said: list[_Said] = []
        self._reply: Reply | None = None
        self._shortened: dict[int, str] = {}

    def observe(self, event: Event) -> None:
        if isinstance(event, UserMessage):
            self._said.append(_Said(event, self._reply))
            self._reply = None
        elif isinstance(event, Attached) and self._said and not event.erased:
            self._said[-1] = replace(self._said[-1], attached=(*self._said[-1].attached, event))
        elif isinstance(event, Reply) and event.text.strip():
            self._reply = event

    def shorten(self, free: int, since: int, can_read: bool) -> dict[int, str]:
        """Fit the first message, and those from an event number on, into the free tokens.

        These stay through any cut, so they must leave room to work. The newest has first call on
        the room. Return the new text of those that had to give way, by event number.
        """
        self._shortened = {}
        for said in reversed(self._said):
            message = said.message
            if message.index.number >= since or said is self._said[0] or said is self._said[-1]:
                shown = pastes.shown(message, free, can_read)
                free = max(free - tokens.count(shown), 0)
                if shown != (message.preview or message.text):
                    self._shortened[message.index.number] = shown
        return self._shortened

    def write(self, cut: int, room: int) -> list[Part]:
        """Quote the messages below the cut. The first and the current one stay regardless."""
        hidden = [said for said in self._said if said.message.index.number < cut]
        if not hidden:
            return []
        current = self._said[-1]
        middle = [said for said in hidden[1:] if said is not current]
        pieces = []
        if hidden[0] is not current:
            pieces += self._in_full(hidden[0], "The user's first message", cut, room)
        pieces += _fit(middle, room)
        if current.answers and current.answers.index.number < cut:
            # What merely came before the request gets less than what the request leans on.
            most = int(room * (_ANSWERED_SHARE if current.agreement else 0.5))
            title = "Your reply that the current request answers"
            pieces.append(_reply(title, current.answers, max(most, _ANSWERED_LEAST)))
        if hidden[-1] is current:
            pieces += self._in_full(current, "The user's current request", cut, room)
        return [Part("messages", "\n\n".join(pieces))]

    def _in_full(self, said: _Said, title: str, cut: int, room: int) -> list[str]:
        """Quote a message, and the input that came with it if that is small."""
        pieces = [_quote(said, title, self._shortened.get(said.message.index.number))]
        for attached in said.attached:
            output = structs.replace(attached.output, header=f"[{attached.index}]")
            if attached.index.number < cut and not output.image and tokens.fits(output.shown, room):
                pieces.append(attached_text(output.shown))
        return pieces


def _quote(said: _Said, title: str = "The user", text: str | None = None) -> str:
    answers = f", answering {said.answers.index}" if said.answers else ""
    attached = "".join(
        f", with the {'image' if one.output.image else 'input'} {one.index}"
        for one in said.attached
    )
    text = text or said.message.preview or said.message.text
    return f"{title} ({said.message.index}{answers}{attached}):\n{text}"


def _reply(title: str, reply: Reply, most: int) -> str:
    shown = reply.text if tokens.recount(reply.text) <= most else tokens.head(reply.text, most)
    rest = "" if shown == reply.text else f"… [the rest is in {reply.index}]"
    return f"{title} ({reply.index}):\n{shown}{rest}"


def _agreed_to(said: list[_Said], room: int, spare: int) -> dict[Index, str]:
    """Quote the replies that messages agree to, by the message: the surest and the newest first."""
    agreeing = [one for one in reversed(said) if one.agreement]
    quoted: dict[Index, str] = {}
    for one in sorted(agreeing, key=lambda one: -one.agreement):
        if one.agreement == LEANS:  # It may well stand alone, so it gets only what others leave.
            room = min(room, spare)
        if room < _OPENING or not one.answers:
            break
        most = room - 30 if len(quoted) + 1 == len(agreeing) else room * 3 // 4
        quoted[one.message.index] = _reply("Your reply", one.answers, most)
        room -= tokens.recount(quoted[one.message.index]) + 1
    return quoted


def _fit(said: list[_Said], room: int) -> list[str]:
    """Keep all whole if they fit; else make excerpts, oldest first; else count the oldest.

    A message that agrees to a reply comes with that reply. A bare yes goes when the reply does.
    """
    candidates = said[-(room // 8 + 1) :]
    unused = room - sum(tokens.recount(one.words[: room * 8]) + 1 for one in candidates)
    replies = _agreed_to(candidates, int(room * _AGREED_SHARE), unused)
    candidates = [one for one in candidates if one.message.index in replies or not one.is_bare_yes]
    kept = len(tokens.take((one.brief for one in reversed(candidates)), room))
    chosen = {one.message.index: one.brief for one in candidates[len(candidates) - kept :]}
    # What the excerpts leave goes to longer forms of them, the newest first.
    spare = room - sum(tokens.recount(text) + 1 for text in chosen.values())
    for one in reversed(candidates[len(candidates) - kept :]):
        for longer in (one.whole, one.words):
            extra = tokens.recount(longer[: room * 8]) - tokens.recount(one.brief)
            if extra <= spare:
                chosen[one.message.index] = longer
                spare -= extra
                break
    pieces = [
        piece for index, text in chosen.items() for piece in (replies.get(index), text) if piece
    ]
    left_out = [one.message.index for one in said if one.message.index not in chosen]
    return [_count(left_out), *pieces] if left_out else pieces


def _count(indices: list[Index]) -> str:
    listed = ", ".join(indices if len(indices) <= 6 else [*indices[:2], "…", *indices[-3:]])
    return f"More messages from the user ({len(indices)}): {listed}"
