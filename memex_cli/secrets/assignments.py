"""Find values that their name marks as secret, as in `DB_PASSWORD=…` or `"token": "…"`.

The search goes from each secret's name to what joins it to a value. How they are joined tells where
the value ends, and how sure it is to be a value and not code.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from memex_cli.secrets.names import STEMS, SecretName, secret_name
from memex_cli.secrets.nearby import near, rest_of_list
from memex_cli.secrets.spans import MARGIN, NEXT_LINE, Span, line_before
from memex_cli.secrets.values import DIGEST, Place, is_generated, is_secret, stands_out
from memex_cli.text import valid

# A lock file has one for each package.
_OPEN_LICENCE = re.compile(r"""license": "(?:MIT|ISC|Apache-2\.0|BSD-\d-Clause)",?\r?\n""")
_NAME_END = re.compile(r"[\w-]{1,60}+(?:\.(?:[a-z]+|\d+)(?==))?(?=[ \t\"'\\\]:=>(<,?\r\n\x1b*`)])")
_NAME_START = re.compile(r"[\w.-]*")  # It is matched backwards.
_SECTION = re.compile(r"\b[A-Z][a-z]+:\Z")  # As .NET writes `Jwt:Key`.
_COLOUR_END = re.compile(r"[\d;]*[mK]")
_QUOTE = r"""(?:\\{0,3}["']|`)"""
_STRING = rf"""(?=[bruNL@]?{_QUOTE})"""

# What may join a name to its value. The first that fits counts.
_JOINT = re.compile(
    rf"""(?:\x1b\[[\d;]*[mK]){{0,3}}(?:
      (?P<pair> {_QUOTE}? (?: ,?(?:{NEXT_LINE}|[ \t]{{0,40}}){_QUOTE}?(?i:\w{{0,9}}value){_QUOTE}?
                              [ ]{{0,20}}[:=][ ]?
                            | </(?:key|name)>(?:{NEXT_LINE})?<(?:string|value)>
                            | (?:[ ]?[:=])?[ ]?\{{[^{{}}]{{0,300}}?[\s"](?:default|value)"?
                              [ ]{{0,20}}[:=][ ]?(?={_QUOTE}) ) )
    | (?P<fallback> {_QUOTE}?[\])]?[ ](?:\|\||\?\?|\?:|or)[ ]{_STRING} )
    | (?P<argument> (?:{_QUOTE},[ ]?(?:default=)?|\(){_STRING} )
    | (?P<element> "?(?:[ ][\w:]+="[^"\n]{{0,200}}"){{0,3}}>(?:<!\[CDATA\[)? )
    | (?P<block> :[ ][|>][-+]?{NEXT_LINE} | :[ \t]*+\r?\n(?=[^\n:]{{16,4000}}+(?:\n|\Z)){MARGIN} )
    | (?P<equals> =(?![= >\t]) | :-(?=[^\s}}]{{1,200}}\}}) )
    | (?P<assigned> {_QUOTE}?\]?[ \t]{{0,40}}
                    (?: (?::[ ]?[&\w.\[\]]{{1,20}}[ ]?|string[ ]|\[\][ ])=[ ]?{_STRING}
                      | (?:[:?]=|=>|=(?!=)|:(?![:=]))[ \t]{{0,40}}(?:{NEXT_LINE}{_STRING})? ) )
    | (?P<spaced> {_QUOTE}?{NEXT_LINE}(?:-[ ]|(?<=-)[ ])
                | [ \t]{{1,40}}(?:[|│][ ]{{1,40}}|is:?[ ]|to[ ])? )
    )(?:(?:\[\]byte|Some|Secret|SecretStr|Buffer\.from|String::from)\((?={_QUOTE}))?""",
    re.VERBOSE,
)
_SCHEME = r"(?:(?i:bearer|basic|token|bot|api-?key|key|ssws|splunk|oauth)[ ](?=\S{8}))?"
# A string need not be closed, since a stream may have been cut in it.
_QUOTED = re.compile(
    rf"""[bruNL@]?(?: (?P<escaped>\\{{1,3}}["'])|(?P<quote>["'`])(?:(?P=quote){{2}})? ){_SCHEME}
         (?P<value>(?>(?(escaped)[^\\\n]|(?:(?!(?P=quote))[^\\\r\n]|\\[^n\n])){{0,8000}}))""",
    re.VERBOSE,
)
_CHARACTER = r"""(?:[^\s"'`\\\x1b\0]|\\[^nrt"'\s\\]|(?<=\w)'(?=\w))"""
_WORD = re.compile(rf"{_SCHEME}(?P<value>(?>{_CHARACTER}{{0,8000}}))")
# Within a line, a value ends where the list that holds it goes on.
_ITEM = re.compile(
    rf"{_SCHEME}(?P<value>(?>(?:(?![,;&][\w.-]{{1,40}}+[=:]|&&|</){_CHARACTER}){{0,8000}}))"
)
_MORE_WORDS = re.compile(r"(?>(?: [\w!@%&*'.?-]{1,40}+){1,23})(?=[ \t]*(?:[\r\n]|\Z| #))")
_GROUPS = re.compile(r"[a-z]{4}(?: [a-z]{4}){3}(?=\r?\n|\Z)")  # An app password for mail.
_UP_TO = {
    "<": re.compile(r"(?P<value>[^<\n\]]{0,8000}+)(?=</|\]\]>|<?\Z)"),
    ";": re.compile(r"""(?P<value>[^;"'\r\n]{0,400}+)"""),
    "&": re.compile(r"""(?P<value>[^&\s"'`<>\\)#]{0,8000}+)"""),
    "}": re.compile(r"(?P<value>[^}\s]{0,200}+)"),
}

_PLAIN = re.compile(r"(?!.*(?:pass|pw|secret|token|key|hash|str|ed$))[a-z]{8,}|@[a-z]{7,}")
_VAGUE = re.compile(r"(?i)-*(?:keys?|salt|seed|licen[cs]e|tokens)")
_KIND_OF_KEY = re.compile(
    r"(?i)(?:api|access|secret|unseal|licen[cs]e|private|recovery|master|account|shared|signing) \Z"
)
_IN_PROSE = re.compile(r"(?i)\b(?:the|and|or|via|with|use|using|when|if) (?:-|\Z)|[\"']\Z")
_ADDED_LINE = re.compile(r"""["']?\r?\n[+>][ ]*value: """)
_LINE_START = re.compile(rf"{MARGIN}(?:(?:#|//|;|-)[ ]*|export[ ]|set[ ])?")
_NAMES_A_PAIR = re.compile(
    r"""(?i)(?:name|key|variable)(?:\\?["'])?[ ]{0,20}[:=> ][ ]?\\?["']?\Z"""
)
_SETS_A_NAME = re.compile(
    r"(?:\b(?:ENV|ARG|setenv|setx|SetEnv|#?define)|\bset(?: -\w+)*|\bconfig(?:ure)?(?: --?\w+)*"
    r"|\b(?:machine|login) \S+) (?:\S*[:/])?\Z"
)
_IN_CONNECTION_STRING = re.compile(r"\w=[^;=\n]*;[ ]?\Z")
_PROGRAM = re.compile(
    r" (?:psql|pg_\w+|mysql\w*|npm|npx|pnpm|yarn|bun|node|deno|make|go|cargo|python\d?|uv|pytest|sh"
    r"|bash|docker|rails|rake|bundle|php|java|mvn|gradle|terraform|restic|borg|sudo|env|exec|git|gh)\b"
)
# After a secret's name and a space, these can only be followed by its value.
_DIRECTIVES = ("requirepass", "masterauth", "rootpw", "bindpw", "auth_pass", "wpa-psk")


@dataclass(frozen=True)
class _Name:
    text: str
    start: int
    meaning: SecretName
    before: str  # What its line holds up to it.

    @property
    def starts_line(self) -> bool:
        return bool(_LINE_START.fullmatch(self.before))

    @property
    def is_flag(self) -> bool:
        return self.text.startswith("-") and self.before[-1:] in ("", " ", "\t", '"', "'")

    @property
    def is_vague(self) -> bool:
        """Whether it is a word such as `key`, with none before it to say what kind."""
        is_plain = self.meaning.sort == "key" and _VAGUE.fullmatch(self.text)
        return bool(is_plain) and not _KIND_OF_KEY.search(self.before[-12:])

    @property
    def takes_a_password(self) -> bool:
        """Whether it may hold one, though it more often holds something else."""
        return bool(re.search(r"(?i)(?:auth|community|passwords|secrets)\Z", self.text))

    @property
    def is_variable(self) -> bool:
        return self.text.isupper()


def named_secrets(text: str) -> Iterator[Span]:
    """Yield the spans of the values that have a secret's name, in no order. They may overlap."""
    # `lower` may change the length of other scripts, and a search in any case is far slower.
    lowered = text.encode("ascii", "replace").lower()
    for stem in STEMS:
        at = lowered.find(stem)
        while at >= 0:
            spans, read = _at_stem(text, at)
            yield from spans
            # Going on from near the end of a long value keeps the search linear.
            at = lowered.find(stem, max(at + len(stem), read if spans else read - 100))


def _at_stem(text: str, at: int) -> tuple[list[Span], int]:
    """Return the secrets that the name at this place has, and how far the text was read."""
    if _OPEN_LICENCE.match(text, at):
        return [], at
    end = _NAME_END.match(text, at)
    name = _name(text, at, end.end()) if end else None
    if not (end and name):
        return [], at
    joint = _JOINT.match(text, end.end())
    is_verdict = name.text == "PASS" and not (joint and "=" in joint[0])
    if is_verdict or (name.text.lower() == "pass" and joint and joint["spaced"]):  # Or a verb.
        return [], at
    spans, read = _joined(text, name, joint) if joint else ([], at)
    if name.meaning.is_last and not name.is_vague:
        found = rest_of_list(text, spans[-1].end) if spans else near(text, name.start, end.end())
        for start, stop in found:
            may_be_chosen = name.meaning.sort != "key" or name.takes_a_password
            if may_be_chosen or is_generated(text[start:stop]):
                spans.append(Span(start, stop, name.meaning.kind))
    return spans, max([read, *(span.end for span in spans)])


def _joined(text: str, name: _Name, joint: re.Match[str]) -> tuple[list[Span], int]:
    if joint["pair"] and not (_NAMES_A_PAIR.search(name.before[-40:]) or "{" in joint["pair"]):
        return [], joint.start()
    if "\n" in (joint["spaced"] or "") and not name.is_flag:  # Only arguments are listed so.
        return [], joint.start()
    spans = []
    while True:
        quoted = _QUOTED.match(text, joint.end())
        if quoted:
            start, stop = quoted.span("value")
            place = _place_of_string(name, joint, quoted["value"])
        else:
            start, stop, place = _unquoted(text, name, joint)
        if _is_secret(text[start:stop], name, joint, place):
            spans.append(Span(start, stop, name.meaning.kind))
        # A diff shows a pair's name once, and then its old value and its new one.
        is_followed = joint["pair"] and _ADDED_LINE.match(text, stop)
        following = _JOINT.match(text, stop) if is_followed else None
        if not following:
            return spans, stop
        joint = following


def _name(text: str, at: int, end: int) -> _Name | None:
    head = _NAME_START.match(text[max(at - 80, 0) : at][::-1])
    start = at - (head.end() if head else 0)
    if text[start - 1 : start] == "\\" and text[start] in "nrt":
        start += 1
    elif "\x1b[" in text[max(start - 12, 0) : start]:
        colour = _COLOUR_END.match(text, start, at)
        start = colour.end() if colour else start
    if text.endswith("[REDACTED:", 0, start):
        return None
    section = _SECTION.search(text, max(start - 30, 0), start)
    meaning = secret_name(text[section.start() if section else start : end])
    return _Name(text[start:end], start, meaning, line_before(text, start)) if meaning else None


def _is_secret(value: str, name: _Name, joint: re.Match[str], place: Place | None) -> bool:
    if _is_chance_in_binary(name, value):
        return False
    if name.meaning.sort == "key":
        if name.takes_a_password and place and stands_out(value.partition(":")[2]):
            return True  # It is a user and a password.
        # Only a variable's name is reason enough to take an id, and a hash may be a checksum.
        if DIGEST.fullmatch(value) and not name.is_variable:
            return False
        if not name.is_variable and place == "setting" and not name.is_flag:
            place = "string"
        if name.is_vague and not (joint["equals"] or name.is_flag or len(value) >= 32):
            return False
    if place is None:  # Nothing shows that this is the name's value, unless its look does.
        is_id = DIGEST.fullmatch(value) and name.text.lower() != "bearer"
        is_sure = name.meaning.is_last and name.meaning.sort != "key" and not is_id
        return is_sure and is_generated(value) and is_secret(value, name.meaning, "bare")
    return is_secret(value, name.meaning, place)


def _is_chance_in_binary(name: _Name, value: str) -> bool:
    """Whether a name as short as `pw` stands between bytes that are not text."""
    last = name.before[-1:]
    return len(name.text) <= 3 and valid(last) != last and valid(value) != value


def _place_of_string(name: _Name, joint: re.Match[str], value: str) -> Place | None:
    if re.match(r"[\s,)\]]|[+.]\$?[\w.]+[+.)(]|[;:}]\s", value):
        return None  # The quote closed a string, as in `"password: " + word`.
    if joint["equals"] and name.is_variable and joint.string.startswith("`", joint.end()):
        return None  # It is a shell's command.
    if joint["argument"]:
        is_setter = joint["argument"] == "(" and re.search(r"(?:set|with|\.)[^.]*\Z", name.text)
        is_keyed = joint["argument"] != "(" and re.search(r"\( ?\\?[\"']\Z", name.before)
        if not (is_setter or is_keyed or name.is_flag) or re.fullmatch("[A-Z_]+|-.*", value):
            return None
        return "string"
    if joint["spaced"]:
        is_sql = name.text.lower() == "password" and joint.string[joint.end()] in "'N"
        if _takes_next_word(name) or (is_sql and (name.is_variable or _is_sql(name.before))):
            return "setting"
        is_markdown = joint.string.startswith("`", joint.end()) and not joint["spaced"].strip()
        return "string" if name.meaning.is_last and not is_markdown else None
    if joint["pair"] or (joint["equals"] and (name.is_variable or name.is_flag)):
        return "setting"
    is_constant = name.is_variable and name.meaning.sort == "password" and name.meaning.is_last
    return "setting" if is_constant and " " in value and value.islower() else "string"


def _is_sql(line: str) -> bool:
    return bool(re.search(r"(?i)\b(?:create|alter) (?:user|role|login)\b", line))


def _takes_next_word(name: _Name) -> bool:
    if name.is_flag:
        return name.meaning.is_last and not name.text.startswith(("--no-", "--ask-", "--with-"))
    return name.text in _DIRECTIVES or bool(_SETS_A_NAME.search(name.before[-80:]))


def _unquoted(text: str, name: _Name, joint: re.Match[str]) -> tuple[int, int, Place | None]:
    """Return where a value with no quotes starts and ends, and what kind of place it stands in."""
    closer = _closer(name, joint)
    if closer:
        match = _UP_TO[closer].match(text, joint.end())
        start, stop = match.span("value") if match else (joint.end(), joint.end())
        is_label = closer == "<" and " " in text[start:stop]
        return start, stop, "string" if is_label else "setting"
    is_whole_line = name.starts_line or joint["block"] or "\n" in (joint["pair"] or "")
    pattern = _WORD if is_whole_line else _ITEM
    word = pattern.match(text, joint.end())
    assert word
    start, stop = word.span("value")
    place = _place_of_word(name, joint, word)
    groups = _GROUPS.match(text, start)
    if groups:
        return start, groups.end(), "setting"
    if place and is_whole_line and not joint["spaced"]:
        more = _MORE_WORDS.match(text, stop)
        if more and name.meaning.sort == "password" and not _is_command(more[0], joint):
            if is_secret(text[start : more.end()], name.meaning, place):
                return start, more.end(), place
            if place == "bare":
                return start, stop, None
        if place == "setting" and not text.endswith((",", ";"), start, stop):
            return start, stop, place
    if place == "setting" and joint["equals"] and text.endswith((",", ")"), start, stop):
        place = "bare"  # It may be an argument in a call.
    return start, start + len(word["value"].rstrip(",;.:)]}")), place


def _closer(name: _Name, joint: re.Match[str]) -> str:
    """Name the character that ends the value, where its surroundings have one."""
    if joint["element"] or joint[0].endswith(("<string>", "<value>")):
        return "<"
    if name.before.endswith("${") and joint[0] in (":", ":-", ":="):
        return "}"
    if joint["equals"] and name.before.endswith(("?", "&", "&amp;", "#")) and not name.starts_line:
        return "&"
    is_setting = joint["equals"] and not name.is_variable
    return ";" if is_setting and _IN_CONNECTION_STRING.search(name.before[-100:]) else ""


def _place_of_word(name: _Name, joint: re.Match[str], word: re.Match[str]) -> Place | None:
    value = word["value"]
    following = joint.string[word.end() : word.end() + 2]
    ends_line = following[:1] in ("", "\r", "\n") or following == " #"
    # Where no comma follows, a word that has nothing to do with passwords is hardly a variable.
    is_plain = name.meaning.sort == "password" and name.meaning.is_last and _PLAIN.fullmatch(value)
    if name.text.lower() == "pass" and not (name.starts_line or joint["equals"]):
        return None  # As in "second pass: characters".
    if joint["spaced"]:
        if value.startswith("-"):
            return None
        if _takes_next_word(name):  # Prose has flags too: "use --password instead".
            is_word = re.fullmatch(r"[A-Za-z]{0,11}[.,;:)]*", value)
            is_command = (ends_line or following == " -") and not _IN_PROSE.search(name.before)
            return "setting" if is_command or not is_word else "bare"
        is_directive = name.starts_line and ends_line
        is_told = joint["spaced"].strip() and re.search(r"\d", value)
        return "bare" if name.meaning.is_last and (is_directive or is_told) else None
    if joint["block"]:
        return "setting" if re.match(":[ ][|>]", joint["block"]) and ends_line else None
    if joint["pair"] or word.start("value") > word.start():
        return "setting"
    if joint["equals"]:
        is_property = re.search(r"[.-]", name.text) and not name.text.startswith(("self.", "this."))
        return "setting" if name.is_variable or is_property or is_plain else "bare"
    is_yaml = name.starts_line and ends_line and joint[0].rstrip() == ":" and value[-1:] not in ",;"
    is_long_variable = name.is_variable and len(value) >= 10
    return "setting" if is_yaml and (is_plain or is_long_variable) else "bare"


def _is_command(words: str, joint: re.Match[str]) -> bool:
    """Tell `PASSWORD=x make test` from `PASSWORD=red fox runs`."""
    return bool(joint["equals"] and (_PROGRAM.match(words) or " -" in words or " ." in words))
