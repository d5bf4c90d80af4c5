"""Find the records that would still hold some of what is about to be erased."""

import re
from collections.abc import Container, Mapping, Sequence

from memex_cli.events import Event, Index, Remembered, Reply, WithOutput, text_of
from memex_cli.memory.compaction.names import strings_in
from memex_cli.store import Store
from memex_cli.text import readable

_RECORDS = 20  # Whose words are looked for. Each look reads the whole log.
_PROBES = 12  # Words, and as many lines, of each.
_COMMON = 30  # A probe that would remain in more events than this is no sign.
_READ = 200_000
_LONGEST_STOCK = 400  # Characters.
_TOKEN = re.compile(r"[\w@./+=-]{8,80}")
# Whole lines that unrelated records share. No count can tell these from a secret that was copied.
_STOCK = re.compile(
    r"[\W_]*|Traceback \(most recent call last\):|During handling of the above exception.*"
    r"|The above exception was the direct cause.*"
    r"|=+ (test session starts|FAILURES|ERRORS|(short test|warnings) summary( info)?) =+"
    r"|platform \w+ -- Python .*|(rootdir|cachedir|configfile|testpaths): \S+"
    r"|plugins: ([\w.+-]+, )*[\w.+-]+-\d[\w.+]*"
    r"|asyncio: mode=.*|collect(ed|ing ... collected) \d+ items?"
    r"|[= ]*(\d+ [a-z]+,? )+in [\d.]+s[= ]*|Ran \d+ tests? in [\d.]+s|-- Docs: https://docs\.pytest.*"
    r"|On branch (main|master)|Changes (not staged for commit|to be committed):|Untracked files:"
    r'|(no(thing| changes) added to commit.*)?\(use "git [^"]*"[^()]*\)|nothing to commit, .*'
    r"|#!/(usr/)?bin/(env )?\w+|from __future__ import \w+|if __name__ == .__main__.:"
)


def copies_of(
    named: Sequence[Event],
    store: Store,
    going: Container[Index],
    trimmed: Mapping[Index, tuple[Event, Event]],
) -> list[Event]:
    """Find equal outputs, and records that hold a line or a rare word of those named."""
    found: dict[Index, Event] = {}
    for event in named:
        if isinstance(event, WithOutput) and event.output.size:
            found |= {equal.index: equal for equal in store.holding(blob=event.output.blob)}
    probes = _all_probes(named, store)
    for probe in probes:
        holders = {one.index: one for one in store.holding(probe) if one.index not in going}
        if len(holders) <= _COMMON:
            found |= holders
    # One that loses a part is a copy only if what is left of it is.
    for index, (_, left) in trimmed.items():
        text = _text(left, store) + (left.reasoning if isinstance(left, Reply) else "")
        if found.pop(index, None) and any(probe in text for probe in probes):
            found[index] = left
    return [event for index, event in found.items() if index not in going]


def quotes(fact: Remembered, named: Sequence[Event], store: Store) -> bool:
    """Whether a fact's own words come from some records. To name the same file is not enough."""
    probes = _all_probes(named, store)
    return any(one in fact.text and not any(one in name for name in fact.files) for one in probes)


def _all_probes(named: Sequence[Event], store: Store) -> list[str]:
    intact = [event for event in named if not event.erased][:_RECORDS]
    return list(dict.fromkeys(probe for event in intact for probe in _probes(_text(event, store))))


def _text(event: Event, store: Store) -> str:
    if isinstance(event, Reply):  # As JSON, its lines would match no output's.
        written = strings_in([[call.arguments, call.raw] for call in event.calls])
        return "\n".join([event.text, *written])
    if not isinstance(event, WithOutput):
        return text_of(event)
    return readable(store.text(event)[:_READ])


def _probes(text: str) -> list[str]:
    """Pick what would give a quotation away: odd words first, then long lines."""
    lines = list(filter(_is_telling, dict.fromkeys(map(str.strip, text.split("\n")))))
    found = _TOKEN.findall("\n".join(lines))
    words = dict.fromkeys(word.strip("./=-") for token in found for word in token.split("="))
    odd = [word for word in words if len(word) >= 8 and not word.isalpha()]
    odd.sort(key=lambda word: -len(set(word)))
    lines.sort(key=len, reverse=True)
    return odd[:_PROBES] + [line[:120] for line in lines[:_PROBES] if len(line) >= 12]


def _is_telling(line: str) -> bool:
    return len(line) > _LONGEST_STOCK or not _STOCK.fullmatch(line)
