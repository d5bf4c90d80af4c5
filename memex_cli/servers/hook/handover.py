"""The handover for a client that has just compacted: what its own summary is apt to lose.

The client has written the summary and reads files again itself, so neither is here.
"""

from memex_cli.events import UserMessage, WithOutput
from memex_cli.memory.compaction.journal import Journal
from memex_cli.memory.compaction.ledger import Ledger
from memex_cli.memory.compaction.messages import Messages
from memex_cli.memory.compaction.touches import Touches
from memex_cli.memory.longterm.facts import is_for_every_task
from memex_cli.memory.longterm.memories import Memory
from memex_cli.memory.reminders.attempts import AttemptLog
from memex_cli.memory.reminders.forbidden import Forbidden
from memex_cli.memory.reminders.standing import is_other_rule, rules_in
from memex_cli.prompts import prompt
from memex_cli.store import Store
from memex_cli.text import one_line, tokens

# Claude Code moves over 10,000 characters to a file, and Codex cuts the middle of 10,000 bytes.
MOST_BYTES = 9000
_ROOM = 2600  # Tokens, which is about that much prose. Denser text gets less.
# Of the room. The journal has what they leave.
_RULES, _MESSAGES, _LEDGER, _WRITTEN = 0.15, 0.1, 0.15, 0.05
_SENTENCE = 300  # Characters.


class Handover:
    def __init__(self, store: Store, session: int, facts: list[Memory]) -> None:
        self._session = session
        self._cut = store.last_number(session) + 1
        self._facts = [fact for fact in reversed(facts) if is_for_every_task(fact)]
        self._forbidden = Forbidden()
        self._standing = list(rules_in(store.of_type(session, UserMessage)))
        self._messages = Messages()
        self._journal = Journal()
        self._ledger = Ledger()
        touches = Touches()
        attempt_log = AttemptLog(self._cut)
        for event in store.events(session):
            found = touches.of(event, store.text(event) if isinstance(event, WithOutput) else "")
            self._journal.observe(event, found)
            self._ledger.observe(event, found)
            self._messages.observe(event)
            attempt_log.observe(event)
            if isinstance(event, UserMessage):
                self._forbidden.observe(event)
        # There are no checkpoints, so only a command's own words tell what it changed.
        commands = [one for one in attempt_log.attempts if one.command and not one.failed]
        self._written = {path: one.index for one in commands for path in one.wrote}

    def text(self) -> str:
        room = _ROOM
        text = self._write(room)
        while room and len(text.encode()) > MOST_BYTES:
            room = room * 9 // 10
            text = self._write(room)
        return text

    def _write(self, room: int) -> str:
        texts = [prompt("guest_handover", session=self._session), *self._rules(int(room * _RULES))]
        self._messages.shorten(int(room * _MESSAGES * 5), self._cut, can_read=True)
        texts += [part.text for part in self._messages.write(self._cut, int(room * _MESSAGES))]
        ledger = [part.text for part in self._ledger.write(int(room * _LEDGER))]
        lines = (f"{one_line(path, 100)}: {at}" for path, at in reversed(self._written.items()))
        written = tokens.take(lines, int(room * _WRITTEN))
        if written:
            ledger.append("\n".join(["Files changed by commands:", *written]))
        left = room - sum(map(tokens.recount, [*texts, *ledger]))
        journal = self._journal.write(self._cut, "\n".join(texts), left)
        return "\n\n".join([*texts, *(part.text for part in journal), *ledger])

    def _rules(self, room: int) -> list[str]:
        """List the user's bans and other rules, the latest first, and the facts for every task."""
        bans = [(ban.sentence, index) for ban, index in self._forbidden.said.items()]
        others = [(rule, index) for rule, index in self._standing if is_other_rule(rule)]
        said = [*reversed(bans), *reversed(others)]
        lines = [f'{index}: "{one_line(rule, _SENTENCE)}"' for rule, index in said]
        lines = list(dict.fromkeys([*lines, *(fact.line for fact in self._facts)]))
        kept = tokens.take(lines, room)
        if len(kept) < len(lines):
            rest = dict.fromkeys(line.split()[0].rstrip(":") for line in lines[len(kept) :])
            kept.append(f"More are in {one_line(', '.join(rest), _SENTENCE)}.")
        return ["\n".join(["Rules and standing facts:", *kept])] if kept else []
