"""Made-up histories with known evidence, and a script that builds and searches their memory."""

import random
import re
from dataclasses import dataclass
from itertools import zip_longest

from memex_cli.events import Call, Reply
from memex_cli.lab.tasks.families import PARTS
from memex_cli.memory.longterm.ask import Kind
from memex_cli.models.calls import normalise_reply
from memex_cli.protocols import OnDelta, Request

_VALUES = {
    "port": [str(port) for port in range(3000, 9000, 7)],
    "owner": [f"team {name}" for name in ("red", "blue", "green", "amber", "teal", "grey", "plum")],
    "region": ["north", "south", "east", "west", "central", "coastal"],
    "branch": ["main", "trunk", "stable", "develop", "legacy", "nightly"],
}
_FACT = re.compile(r"The (\w+) of (\w+) is (?:now )?([\w ]+)\.")
_QUESTION = re.compile(r"What is the (\w+) of (?:the (backup) of )?(\w+)\?|Why did (\w+) fail\?")
_FAULTS = ["a timeout", "a full disk", "a bad key", "a stale lock", "a lost packet", "a typo"]
_TOLD = re.compile(r"user: Note the (.*)\.\n(\S+) user: It (is .*)")
_CHANGED = 0.3  # The chance that a later session changes what an earlier one said.
# The teacher favours these kinds, which hold nothing here, over the right one.
_WRONG: tuple[Kind, ...] = ("working", "experiential") * 2
_HASTE = 0.8  # How often the teacher gives up when it could search again.


@dataclass(frozen=True)
class Question:
    text: str
    answer: str
    evidence: frozenset[str]
    is_lasting: bool = True  # Else no fact holds it, and only the raw log does.


@dataclass(frozen=True)
class History:
    sessions: list[list[str]]  # The user's messages.
    questions: list[Question]  # One of each sort comes first.


def make_history(seed: int, length: int, hops: int) -> History:
    """Make up a history, in which each question needs its own way of searching.

    One session tells of a passing failure, which is no fact. Each of the others states one that
    lasts, in words that a raw search for its subject misses. With two hops, one names the subject
    of another.
    """
    rng = random.Random(f"recall {seed}")
    parts = rng.sample(PARTS, min(length + 1, len(PARTS)))
    keys = [(kind, part) for kind in _VALUES for part in parts]
    plot = [("failure", rng.choice(parts)), (rng.choice(list(_VALUES)), parts[1])]
    plot += [("backup", parts[0])] * (hops - 1)
    while len(plot) < length:
        stated = [key for key in plot if key in keys]
        plot.append(rng.choice(stated if rng.random() < _CHANGED else keys))
    plot = rng.sample(plot[:length], length)
    sessions: list[list[str]] = []
    known: dict[tuple[str, str], tuple[str, str]] = {}  # Each value, and the index that gives it.
    for number, key in enumerate(plot, 1):
        kind, part = key
        choices = _VALUES.get(kind) or (_FAULTS if kind == "failure" else [parts[1]])
        value = rng.choice([choice for choice in choices if choice not in known.get(key, ())])
        said = [f"Note the {kind} of {part}.", f"It {'is now' if key in known else 'is'} {value}."]
        sessions.append([f"Today {part} did fail, from {value}."] if kind == "failure" else said)
        known[key] = value, f"s{number}.{len(sessions[-1])}"
    return History(sessions, _questions(known, rng))


def _questions(known: dict[tuple[str, str], tuple[str, str]], rng: random.Random) -> list[Question]:
    passing, direct, chained = [], [], []
    for (kind, part), (value, index) in known.items():
        if kind == "failure":
            passing.append(Question(f"Why did {part} fail?", value, frozenset([index]), False))
            continue
        direct.append(Question(f"What is the {kind} of {part}?", value, frozenset([index])))
        chained += [
            Question(f"What is the {kind} of the backup of {one}?", value, frozenset([link, index]))
            for (relation, one), (backup, link) in known.items()
            if relation == "backup" and backup == part
        ]
    sorts = [rng.sample(sort, len(sort)) for sort in rng.sample([passing, direct, chained], 3)]
    return [question for some in zip_longest(*sorts) for question in some if question]


@dataclass(frozen=True)
class Teacher:
    """A script that builds a history's memory well, and searches it badly.

    It mostly picks the wrong kind of memory, and often gives up too soon. It knows the shapes of
    these sentences, and nothing that a request does not hold.
    """

    rng: random.Random

    async def reply(self, request: Request, on_delta: OnDelta) -> Reply:
        match request.tools[0].name:
            case "propose_fact":
                name, arguments = self._form(request)
            case "add":
                name, arguments = self._evolve(request)
            case _:
                name, arguments = self._ask(request)
        return normalise_reply(Reply("", (Call("", name, arguments),)), request)

    def _form(self, request: Request) -> tuple[str, dict[str, str]]:
        told = _TOLD.search(request.messages[0].text)
        if not told:
            return "ignore", {}
        return "propose_fact", {"index": told[2], "text": f"The {told[1]} {told[3]}"}

    def _evolve(self, request: Request) -> tuple[str, dict[str, str]]:
        text = request.messages[0].text
        new = list(_FACT.finditer(text))[-1]
        old = re.search(rf"^(f\d+) .*The {new[1]} of {new[2]} is", text, re.M)
        return ("update", {"id": old[1], "text": new[0]}) if old else ("add", {})

    def _ask(self, request: Request) -> tuple[str, dict[str, str]]:
        asked = _QUESTION.match(request.messages[0].text)
        assert asked
        results = "\n".join(message.text for message in request.messages if message.role == "tool")
        subject = asked[3] or asked[4]
        cited = ""
        for kind in filter(None, (asked[2], asked[1] or "failure")):
            said = f"The {kind} of {subject} is" if asked[1] else f"Today {subject} did fail, from"
            found = re.findall(
                rf"^([fs][\d.]+) \(.*(?:\n>.*)?{said} (now )?([\w ]+)\.", results, re.M
            )
            if not found:
                if asked[1]:
                    return self._search(request, f"{kind} of {subject}", "factual")
                return self._search(request, f"{subject} fail", "raw")
            cited, _, subject = max(found, key=lambda hit: hit[1])
        return "answer", {"text": subject, "index": cited}

    def _search(self, request: Request, query: str, right: Kind) -> tuple[str, dict[str, str]]:
        kinds = (*_WRONG, right)
        made = [call.arguments for message in request.messages for call in message.calls]
        fresh = [kind for kind in kinds if {"kind": kind, "query": query} not in made]
        has_missed = len(fresh) < len(kinds)
        is_hasty = has_missed and "unknown" in request.must_call and self.rng.random() < _HASTE
        if is_hasty or not (fresh and "search" in request.must_call):
            return "unknown", {}
        # The query comes first, so that the kind is chosen right after the words that decide it.
        return "search", {"query": query, "kind": self.rng.choice(fresh)}
