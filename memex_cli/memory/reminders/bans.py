"""Find the sentences in which a user forbids something, and what each forbids.

A ban needs a negated verb of doing with a path or a command as its direct object. So "never touch
vendor/" is one, and neither "I don't like vendor/" nor "don't change the order in a.py" is.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

Kind = Literal["write", "remove", "run"]

_VERBS: dict[Kind, str] = {
    "write": r"touch|edit|modify|modifi|change|alter|write|written|overwrite|rewrite|update|patch"
    r"|reformat|create|mess with|make (?:any )?(?:changes|edits) (?:to|in)",
    "remove": r"delete|remove|rename|move",
    "run": r"run|use|call|execute|invoke",
}
_GIT = r"force[- ]push|commit|push|rebase|amend|merge|stash"
_ANY_VERB = "|".join(_VERBS.values()).replace("e|", "e?|")
_VERB = rf"(?:{_ANY_VERB}e?|{_GIT}|install)(?:n?ing|ed|d)?"
_OPENING = r"(?:^|[,;:(—] ?| - |\b(?:and|but|also|please|pls|just|so|now|you|we|to|that) )"
_NEGATED = re.compile(
    rf"(?:{_OPENING}(?:never|don'?t|do not|(?:must|should|may|shall|can) ?(?:not|never|n't)|avoid"
    r"|are not allowed to|under no circumstances(?: should you)?)|\bwithout|\bnot(?= to ))"
    rf"(?: ever| to| directly| manually)* (?P<verbs>{_VERB}(?:(?:,| or| and|, or) {_VERB})*)\b:?"
    r"(?P<object>.*)",
    re.IGNORECASE,
)
_STATED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_OPENING}(?:leave|keep) (?P<object>.{{1,120}}?)"
        r" (?:alone|untouched|unchanged|as (?:it )?is)",
        rf"{_OPENING}(?:(?:stay|keep) (?:out of|away from)|hands off"
        r"|no (?:changes|edits) (?:to|in)) (?P<object>.*)",
        r"^(?P<object>.{1,120}?) (?:(?:is|are) off[- ]limits|(?:must|should|may) (?:not|never) be"
        r" (?:touched|edited|modified|changed))",
    )
]
_NOT_AN_ORDER = re.compile(
    r"\?$|^(?:I|it|they|why|if|when)\b(?!.*\b(?:you|please)\b)(?!.*[,;])", re.I
)
_FILLER = re.compile(
    r"(?:(?:the|any|of|my|our|a|an|to|into|in|under|inside|existing|generated|new|anything"
    r"|everything|(?:files?|code)(?= (?:in|under|inside)\b)) )*",
    re.IGNORECASE,
)
_TARGET = re.compile(r"""`([^`]+)`|["']([^"']+)["']|([\w./*@~+-]*[\w/*])""")
_CLASSIFIER = re.compile(
    r" (?:files?|folders?|director(?:y|ies)|dir|package|module|command)\b", re.I
)
_SEPARATOR = re.compile(r",? (?:or|and|nor) |, | \(")
_BOUNDARY = re.compile(
    r"$|[.,;:!?)(—]| (?:[-(—]|(?:or|and|nor|but|at|unless|until|because|since|as|yet|again|ever"
    r"|directly|manually|by|here|in|on|for|to|while|when|without|under|please|though|instead|it)\b)",
    re.IGNORECASE,
)
_ARGUMENTS = re.compile(
    r"(?: (?!(?:or|and|but|to|in|on|for|unless|yet|here|again)\b)[\w./=-]*\w){0,3}"
)
_PERMITS = re.compile(rf"\b(?:{_VERB}|go ahead|ok(?:ay)?|fine|allowed)\b", re.IGNORECASE)
_LONGEST = 500


@dataclass(frozen=True)
class Ban:
    sentence: str
    kind: Kind
    target: str  # A path or a glob; or, to `run`, the words of a command.


def sentences(text: str) -> Iterator[str]:
    """Yield the user's own sentences: not code, and not what they quote."""
    text = re.sub(r"(?ms)^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|^[ \t]*>[^\n]*", "", text)
    text = re.sub(r"(?<=[\w,`/])\n *(?=[a-z`])", " ", text)  # A line that was only wrapped.
    for line in text.replace("\u2019", "'").splitlines():
        line = re.sub(r"^[\s#*+-]*(?:\d+[.)] )?|\*\*(?=[A-Za-z])|(?<=[\w:.])\*\*", "", line)
        for sentence in re.split(r"(?<=[.!?]) +", " ".join(line.split())):
            if 0 < len(sentence) <= _LONGEST:
                yield sentence


def bans_in(sentence: str) -> list[Ban]:
    if _NOT_AN_ORDER.search(sentence) and not re.match(r"(?i)(can|could|would) you", sentence):
        return []
    found: list[tuple[Kind, str]] = []
    position = 0
    while match := _NEGATED.search(sentence, position):
        position, verbs = match.end("verbs"), match["verbs"].lower()
        found += _forbidden(verbs, match["object"].strip())
    for pattern in _STATED:
        if match := pattern.search(sentence):
            found += [("write", target) for target in _targets(match["object"])]
    return [Ban(sentence, kind, target) for kind, target in dict.fromkeys(found)]


def _forbidden(verbs: str, words: str) -> Iterator[tuple[Kind, str]]:
    for kind, pattern in _VERBS.items():
        if re.search(rf"\b(?:{pattern.replace('e|', '|').removesuffix('e')})", verbs):
            yield from ((kind, target) for target in _targets(words, is_command=kind == "run"))
    if "install" in verbs and re.match(r"$|[.,;]|(any|new|more|extra|other)", words):
        yield "run", "* install"
    # With an object of its own, as in "don't commit secrets", the verb itself is not forbidden.
    bare = re.match(r"(anything|it|this|that|yet|(the |any |your )?changes)?", words)
    if bare and (_BOUNDARY.match(" " + words) or _BOUNDARY.match(words, bare.end())):
        branch = re.match(r"(?:directly )?(?:to|on) `?([\w/-]+)", words)
        for verb in re.findall(_GIT, verbs):
            command = {"amend": "commit --amend"}.get(
                verb, re.sub(r"force.(.*)", r"\1 --force", verb)
            )
            yield "run", f"git {command}" + (f" ?{branch[1]}" if branch and "push" in verb else "")


def _targets(words: str, is_command: bool = False) -> Iterator[str]:
    """Read a list of direct objects, up to the first that is not a plain name."""
    position = 0
    while (filler := _FILLER.match(words, position)) and (
        match := _TARGET.match(words, filler.end())
    ):
        target, position = match[1] or match[2] or match[3], match.end()
        if classifier := _CLASSIFIER.match(words, position):
            position = classifier.end()
        elif is_command and match[3] and (rest := _ARGUMENTS.match(words, position)):
            target, position = target + rest[0], rest.end()
        if not _BOUNDARY.match(words, position) or re.fullmatch(_VERB, target, re.IGNORECASE):
            return
        yield target
        if not (separator := _SEPARATOR.match(words, position)):
            return
        position = separator.end()


def lifts(sentence: str, ban: Ban) -> bool:
    """Whether a later sentence asks for, or allows, what was forbidden."""
    name = ban.target.removeprefix("git ").removeprefix("* ").split(" ?")[0].strip("/")
    is_named = re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", sentence, re.IGNORECASE)
    is_negative = re.search(r"(?i)\b(not|never|no|without|avoid|why)\b|n't", sentence)
    return bool(is_named and _PERMITS.search(sentence) and not is_negative)
