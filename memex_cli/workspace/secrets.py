"""Find secrets in text, by their shape or by the name that they are given."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from memex_cli.workspace.named_secrets import is_stand_in, named_secrets


@dataclass(frozen=True, order=True)
class Span:
    start: int
    end: int
    kind: str


# Each starts with a literal, which keeps the search fast, and has no upper length, so that half of
# one can be recognised by what would complete it.
_TOKENS = [
    (kind, re.compile(pattern, re.ASCII))
    for kind, pattern in [
        ("api-key", r"sk-(?:(?:ant|proj|svcacct|admin|or|live|test)-[\w-]{16,}|[\w-]{20,})"),
        ("aws-key", r"A[KS]IA[A-Z0-9]{16,}"),
        ("github-token", r"gh[pousr]_[A-Za-z0-9]{20,}"),
        ("github-token", r"github_pat_\w{20,}"),
        ("gitlab-token", r"gl(?:pat|ptt|rt|dt)-[\w.-]{19,}\w"),
        ("slack-token", r"x(?:ox[abeoprs]|app)-[A-Za-z0-9-]{10,}"),
        ("slack-webhook", r"hooks\.slack\.com/services/[\w/]{20,}"),
        ("google-key", r"AIza[\w-]{30,}"),
        ("google-key", r"ya29\.[\w.-]{29,}\w"),
        ("google-key", r"GOCSPX-[\w-]{20,}"),
        ("stripe-key", r"sk_(?:live|test)_[A-Za-z0-9]{16,}"),
        ("stripe-key", r"rk_(?:live|test)_[A-Za-z0-9]{16,}"),
        ("stripe-key", r"whsec_[A-Za-z0-9+/]{24,}"),
        ("hub-token", r"hf_[A-Za-z0-9]{30,}"),
        ("npm-token", r"npm_[A-Za-z0-9]{30,}"),
        ("pypi-token", r"pypi-Ag[\w-]{30,}"),
        ("api-key", r"gsk_[A-Za-z0-9]{30,}"),
        ("api-key", r"xai-[A-Za-z0-9]{30,}"),
        ("api-key", r"SG\.[\w-]{20,}\.[\w-]{20,}"),
        ("api-key", r"do[opr]_v1_[A-Za-z0-9]{40,}"),
        ("api-key", r"shp(?:at|ss|ca)_[A-Za-z0-9]{30,}"),
        ("vault-token", r"hv[sb]\.[\w-]{24,}"),
        ("age-key", r"AGE-SECRET-KEY-1[A-Z0-9]{30,}"),
        ("jwt", r"eyJ[\w-]{8,2000}+\.[\w-]{8,}(?:\.[\w-]*)?"),
    ]
]
# What may come right before a token: no letter or digit, unless it ends an escape or a colour.
_OPENING = re.compile(r"(?:^|[^A-Za-z0-9]|\\[nrt]|%[0-9A-F]{2}|\[[0-9;]*[A-Za-z])\Z")

_KEY_BEGIN = re.compile(r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_KEY_END = re.compile(r"-----END [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
KEY_LENGTH = 16_000
_KEY_LINE = re.compile(r"[A-Za-z0-9+/=]{40,}")
_KEY_ALONE = re.compile(r"(?:\s|\\[nr])*+([A-Za-z0-9+/=\s\\]*?[A-Za-z0-9+/=])(?:\s|\\[nr])*")
# Lines may carry a margin (a number, a diff's sign, a file's name) or be escaped as in JSON.
_KEY_REST = re.compile(
    r"(?:[^\n]{0,6}?(?:\n|\\n)[^\n]{0,200}?[A-Za-z0-9+/=]{16,}+)*"
    r"(?:\r?\n[A-Za-z0-9+/=]+(?=\r?\n(?:-|\Z))|\r?\n[A-Za-z0-9+/]+=+)?"
)

_CURL_PASSWORD = re.compile(r"curl [^\n]{0,200}?(?<= )(?:-u|--user) [\"']?[\w.@-]+:([^\s\"']{4,})")
_URL_PASSWORD = re.compile(r"://[^\s/:@\"']{0,100}+:([^\s/@\"'<>`]{4,200}+)@")


def find(text: str) -> Iterator[Span]:
    """Yield spans in no order. They may overlap."""
    for kind, pattern in _TOKENS:
        for match in pattern.finditer(text):
            before = text[max(match.start() - 12, 0) : match.start()]
            if _OPENING.search(before) and not _is_words(match[0]):
                yield Span(*match.span(), kind)
    yield from _private_keys(text)
    for match in (*_URL_PASSWORD.finditer(text), *_CURL_PASSWORD.finditer(text)):
        if not is_stand_in(match[1]):
            yield Span(*match.span(1), "password")
    yield from (Span(*found) for found in named_secrets(text))


def _is_words(token: str) -> bool:
    """Tell a name such as `sk-folding-cube-spinner` from a key."""
    return bool(re.fullmatch(r"sk-(?!ant-|proj-)[a-z]+(?:[-_]+[a-z]+\d?)+", token))


def _private_keys(text: str) -> Iterator[Span]:
    """Find the body of each key, also where `head` or `tail` has cut off one of its markers."""
    for begin in _KEY_BEGIN.finditer(text):
        end = _KEY_END.search(text, begin.end(), begin.end() + KEY_LENGTH)
        limit = end.start() if end else begin.end() + KEY_LENGTH
        if end and (alone := _KEY_ALONE.fullmatch(text, begin.end(), limit)):
            yield Span(*alone.span(1), "private-key")
        elif (
            line := _KEY_LINE.search(text, begin.end(), limit)
        ) and line.start() < begin.end() + 300:
            rest = _KEY_REST.match(text, line.end(), limit)
            last = rest.end() if rest else line.end()
            if end and limit - last < 300:  # The last line may be too short to look like one.
                last = len(text[last:limit].rstrip()) + last
            yield Span(line.start(), last, "private-key")
    for end in _KEY_END.finditer(text):
        start = max(end.start() - KEY_LENGTH, 0)
        lines = [line.span() for line in _KEY_LINE.finditer(text, start, end.start())]
        first = end.start()
        for begins, ends in reversed(lines):
            if first - ends > 200 or "-----" in text[ends:first]:
                break
            first = begins
        if body := text[first : end.start()].rstrip():
            yield Span(first, first + len(body), "private-key")
