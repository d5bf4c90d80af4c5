"""Find the sentences in which a user forbids something, and what each forbids.

A ban needs a negated verb of doing with a path or a command as its direct object. So "never touch
vendor/" is one, and neither "I don't like vendor/" nor "don't change the order in a.py" is.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from memex_cli.memory.search.words import sentences

Kind = Literal["write", "remove", "run"]
Deed = tuple[Kind, str]


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


# Stems, which `_ENDING` completes. There is no past tense: "we never changed it" is no order.
_VERBS: dict[Kind, str] = {
    "write": r"touch|(?:hand-)?edit|modify|chang|alter|(?:over|re)?writ|updat|patch|reformat|creat"
    r"|add(?= (?:any |new )?(?:files|anything))|mess with"
    r"|make (?:any )?(?:changes|edits) (?:to|in)",
    "remove": r"delet|remov|renam|mov",
    "run": r"runn?|us|call|execut|invok|do",
}
_GIT = r"force[- ]push|committ?|push|rebas|amend|merg|stash"
_GIT_COMMANDS = {"amend": "commit --amend", "committ": "commit", "rebas": "rebase", "merg": "merge"}
_ENDING = r"(?:e|ing)?\b"
_VERB = rf"(?:{'|'.join(_VERBS.values())}|{_GIT}|install|read|open){_ENDING}"
# The verbs may be left out before a command that speaks for itself: "never git push".
_ORDER = (
    rf"(?: to| directly| manually)* (?:(?P<verbs>{_VERB}(?:(?:,| or| and|, or) {_VERB})*):? ?"
    r"|(?=`|(?:git|pip|npm|sudo|rm) ))(?P<object>.*)"
)
_OPENING = r"(?:^|[,;:(—] ?| - |\b(?:and|but|also|please|pls|just|so|now|then|you|we|to|that) )"
_NEGATED = _pattern(
    rf"(?:{_OPENING}(?:never|(?:must|should|may|shall|can) ?(?:not|never|n'?t)|can'?t|avoid"
    r"|under no circumstances(?: should you)?)|\bnot allowed|\bnot(?= to )|(?P<without>\bwithout)"
    # After a subject, as in "the tests do not run it", this would be a statement.
    r"|(?:(?<!\bI )(?<!they )(?<![a-z]{2}[^s]s )|(?<=fails )|(?<=this ))\b(?:don'?t|do not))"
    rf"(?:,? (?:ever|under any circumstances),?)?{_ORDER}"
)
_PERMITTED = _pattern(
    r"(?:^|[,;:] |\b(?:and|please|now|then|you (?:can|may)(?: now)?|free|ok(?:ay)?|fine|let'?s) )"
    + _ORDER.replace(")* (?:", ")* ?(?:", 1)
)
_STATED = [
    _pattern(
        rf"{_OPENING}(?:leave|keep) (?P<object>.{{1,120}}?) (?:alone|untouched|unchanged|as )"
    ),
    _pattern(rf"{_OPENING}(?:(?:stay|keep) (?:out of|away from)|hands off) (?P<object>.*)"),
    _pattern(rf"{_OPENING}no (?:changes|edits) (?:to|in) (?P<object>.*)"),
    _pattern(r"^(?P<object>.{1,120}?) (?:is|are) (?:off[- ]limits|read-only[.;,]? ?$)"),
    _pattern(
        r"^(?P<object>.{1,120}?) (?:must|should) (?:not|never) be (?:touch|edit|modifi|chang)"
    ),
]
_NO_COMMITS = _pattern(
    rf"(?:{_OPENING}no|(?:don'?t|do not|never) make(?: any| a)?) commits?(?:[.,;]|$)"
)
_QUESTION = _pattern(r"^(?!(?:can|could|would) you)(?!.*(?:ok|okay|right)\?$).*\?$")
_NEGATION = _pattern(r"\b(?:not|never|no|cannot|avoid)\b|n't")
_WANTS_CHANGE = _pattern(
    r"(?:^|, |\b(?:and|please|now|then|also|you|to|let'?s) )(?:make|add|fix|set|switch|turn|give"
    r"|replace|swap|tweak|adjust|restyle|redo|rework|refactor|improve|change|update|modify|edit"
    r"|remove|rename|increase|decrease|darken|lighten)\b"
    r"|\b(?:should (?:be|have|use)|needs? (?:to|an?|more)|I(?: want|'d like| would like))\b"
)
_FILLER = _pattern(
    r"(?:(?:the|any|of|my|our|a|an|to|into|in|under|inside|existing|generated|new|anything"
    r"|everything|contents|(?:files?|code|folder|directory|command|script)"
    r"(?= (?:in |under |inside |to |`|\S*[./]\S))) )*"
)
_TARGET = re.compile(r"""`([^`]+)`|["']([^"']+)["']|([\w./*@~+-]*[\w/*])""")
_CLASSIFIER = _pattern(
    r" (?:files?|folders?|director(?:y|ies)|dir|package|module|command|script)\b"
)
_SEPARATOR = re.compile(r",? (?:or|and|nor) |, | \(")
_STOP = (
    r"(?:or|and|nor|but|at|unless|until|because|since|as|yet|again|ever|directly|manually|by|here|in"
    r"|on|for|to|while|when|without|under|please|though|instead|during|today|anymore|yourself|which"
    r"|now|anything|no)\b"
)
_BOUNDARY = _pattern(rf"$|[.,;:!?)(—]| (?:[-(—]|{_STOP})")
_ARGUMENTS = _pattern(rf"(?: (?!{_STOP})[\w./=-]*\w){{0,3}}")


@dataclass(frozen=True)
class Ban:
    sentence: str
    kind: Kind
    target: str  # A path or a glob; or, to `run`, the words of a command.


def bans_in(text: str) -> list[Ban]:
    # A line break may end a sentence, or only wrap one.
    apart = [] if "\n" not in text else sentences(re.sub(r"(?<=\w)\n(?=\w)", ".\n", text))
    found: dict[Deed, Ban] = {}
    for sentence in [*sentences(text), *apart]:
        for deed in _banned(sentence):
            found.setdefault(deed, Ban(sentence, *deed))
    return list(found.values())


def permitted_in(text: str) -> set[Deed]:
    """Return what a message asks for or allows in so many words. A mention does neither."""
    return {
        deed
        for sentence in sentences(text)
        if not (_NEGATION.search(sentence) or _QUESTION.match(sentence))
        for match in _each(_PERMITTED, sentence)
        for deed in _deeds(match)
    }


def asks_to_change(text: str, target: str) -> bool:
    """Whether a message asks for a change to something, in whatever words."""
    named = _pattern(rf"(?<![\w./-]){re.escape(target.strip('/'))}s?(?![\w-]|\.\w)")
    for sentence in sentences(text):
        # What follows one of these words is only a model or a source.
        clause = re.split(r" (?:but|looks? like|as|from|using|to match|according to) ", sentence)[0]
        is_plain = not (_NEGATION.search(clause) or _QUESTION.match(sentence))
        if is_plain and named.search(clause) and _WANTS_CHANGE.search(clause):
            return True
    return False


def _each(pattern: re.Pattern[str], sentence: str) -> Iterator[re.Match[str]]:
    """Yield each match, even one that starts within the object of the one before."""
    position = 0
    while position <= len(sentence):
        match = pattern.search(sentence, position)
        if not match:
            return
        yield match
        position = max(match.start("object") - 1, match.start() + 1)


def _banned(sentence: str) -> Iterator[Deed]:
    if _QUESTION.match(sentence):
        return
    for match in _each(_NEGATED, sentence):
        # "Never commit without running the tests" demands them.
        if not (match["without"] and _NEGATION.search(sentence, 0, match.start())):
            yield from _deeds(match)
    for pattern in _STATED:
        stated = pattern.search(sentence)
        if stated:
            yield from (("write", target) for target in _targets(stated["object"]))
    if _NO_COMMITS.search(sentence):
        yield "run", "git commit"


def _deeds(match: re.Match[str]) -> Iterator[Deed]:
    verbs = (match["verbs"] or "run").lower()
    words = match["object"]
    for kind, stems in _VERBS.items():
        if re.search(rf"\b(?:{stems}){_ENDING}", f"{verbs} files"):
            yield from ((kind, target) for target in _targets(words, is_command=kind == "run"))
    if "install" in verbs and re.match(r"$|[.,;]|any|new|more|extra|other|packages|dep", words):
        yield "run", "* install"
    # With an object of its own, as in "don't commit secrets", the verb itself is not forbidden.
    bare = re.match(r"(anything|it|this|that|them|(the |any |your )?changes)?", words)
    if bare and (_BOUNDARY.match(" " + words) or _BOUNDARY.match(words, bare.end())):
        branch = re.match(r"(?:directly )?(?:to|on) `?([\w/-]+)", words)
        for verb in re.findall(_GIT, verbs):
            command = "push --force" if verb.startswith("force") else _GIT_COMMANDS.get(verb, verb)
            if branch and "push" in verb:
                command += f" ?{branch[1]}"
            yield "run", f"git {command}"


def _targets(words: str, is_command: bool = False) -> Iterator[str]:
    """Read a list of direct objects, up to the first that is not a plain name."""
    position = 0
    while filler := _FILLER.match(words, position):
        match = _TARGET.match(words, filler.end())
        if not match:
            return
        target = match[1] or match[2] or match[3]
        is_first = position == 0
        position = match.end()
        classifier = _CLASSIFIER.match(words, position)
        if classifier:
            position = classifier.end()
        elif is_command and match[3]:
            arguments = _ARGUMENTS.match(words, position)
            if arguments:
                target += arguments[0]
                position = arguments.end()
        # A later name that a verb follows begins another clause: "…, and b.py needs a fix".
        is_named = is_first and (not match[3] or re.search(r"[./]", target))
        if not (is_named or _BOUNDARY.match(words, position)) or re.fullmatch(_VERB, target, re.I):
            return
        if target.strip():
            yield target
        separator = _SEPARATOR.match(words, position)
        if not separator:
            return
        position = separator.end()
