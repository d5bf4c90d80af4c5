"""Find secrets in text: by their shape, by the name that they are given, or by their place.

Most vendors' prefixes were looked up in the rules of gitleaks (github.com/gitleaks/gitleaks, MIT).
"""

import re
from collections.abc import Iterator

from memex_cli.secrets.assignments import named_secrets
from memex_cli.secrets.placed import placed_secrets
from memex_cli.secrets.spans import Span
from memex_cli.secrets.values import is_generated

_SHORTEST = 9  # Characters: a name, a sign and a value.
# None has an upper length, so that half of one can be recognised by what would complete it.
_TOKENS = {
    "api-key": r"sk-(?:(?:ant|proj|svcacct|admin|or|live|test)-[\w-]{16,}|[\w-]{20,})"
    r"|(?:gsk_|xai-|shp(?:at|ss|ca|pa)_)[A-Za-z0-9]{30,}|do[opr]_v1_[A-Za-z0-9]{40,}"
    r"|SG\.[\w-]{20,200}+\.[\w-]{20,}",
    "aws-key": r"A[KS]IA[A-Z0-9]{16,}|ABSK[A-Za-z0-9+/]{60,}=*",
    "github-token": r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}",
    "gitlab-token": r"gl(?:pat|ptt|rt|dt|cbt|ft|imt|agent|oas|soat|ffct)-[\w.-]{19,}\w",
    "slack-token": r"x(?:ox[abeoprs]|app)-[A-Za-z0-9-]{10,}",
    "google-key": r"AIza[\w-]{30,}|ya29\.[\w.-]{29,}\w|GOCSPX-[\w-]{20,}",
    "stripe-key": r"[sr]k_(?:live|test|prod)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/]{24,}",
    "hub-token": r"hf_[A-Za-z0-9]{30,}",
    "npm-token": r"npm_[A-Za-z0-9]{30,}",
    "pypi-token": r"pypi-Ag[\w-]{30,}",
    "vault-token": r"hv[sb]\.[\w-]{24,}",
    "age-key": r"AGE-SECRET-KEY-1[A-Z0-9]{30,}",
    "jwt": r"eyJ[\w-]{8,2000}+\.[\w-]{8,}(?:\.[\w-]*)?",
}
# A token that starts with one of these counts if its rest looks generated.
_PREFIXES = """
    AKCp AQVN ATATT3 CLOJARS_ EZAK EZTK FLWSECK- GR1348941 HRKU- LTAI NRAK- NRII- PMAK- api_org_
    bedrock-api-key- dapi dckr_pat_ dnkey- dp.pt. dp.st. dt0c01. duffel_ eyJrIjoi figd_ fio-u- fm1a_
    fm1r_ fm2_ fo1_ glc_ glsa_ lin_api_ lsv2_ nfp_ ntn_ nvapi- ops_eyJ pnu_ pplx- pscale_ pul- r8_
    rdme_ rubygems_ sb_secret_ sbp_ sgp_ sha256~ shippo_ sntrys_ sntryu_ sq0atp- sq0csp- sqa_ sqp_
    squ_ tfp_ tk-us- tskey- tvly- xkeysib-
"""
_TOKEN = re.compile(
    # A token starts a word, unless it follows an escape or a colour.
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[\[\d][A-Za-z]))(?:"
    + "".join(f"({pattern})|" for pattern in _TOKENS.values())
    + rf"(?:{'|'.join(map(re.escape, _PREFIXES.split()))})(?P<rest>[\w.+/-]{{19,}}[\w=]=?)"
    # Terraform's, Azure's, Telegram's and Discord's have their mark in the middle.
    + r"|(?P<marked>\w{14}\.atlasv1\.[\w=-]{40,}|[\w~.]{3}\dQ~[\w~.-]{31,}"
    + r"|(?:bot)?\d{8,12}:AA[\w-]{30,}|[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}))",
    re.ASCII,
)
_KINDS = [*_TOKENS, "api-key", "api-key"]  # By the number of the group.
# Tokens are looked for only in long words, and those in a copy whose every word is a run of `x`.
_MASK = re.sub(rb"[^x]", b" ", re.sub(rb"[\w.~+/=:-]", b"x", bytes(range(256))))
_LONG_WORD = re.compile(b"x" * 20 + b"x*")
# Lock files are mostly these, which hold no token and are slow to search.
_CHECKSUM = re.compile(r"sha512-[A-Za-z0-9+/]{86}==|(?:sha256:)?[0-9a-f]{40,64}")
# A password can be guessed from its hash. Each pattern starts with a literal, for speed.
_PASSWORD_HASHES = [
    re.compile(pattern)
    for pattern in (
        r"\$(?:2[abxy]\$\d\d|apr1|[156y]|argon2(?:id|i|d)|scrypt|pbkdf2[\w-]{0,8})\$[\w./+=,$]{20,}",
        r"\$(?:(?<=pbkdf2_sha256\$)|(?<=SCRAM-SHA-256\$))\d+[\w+/=:$]{30,}",
        r"\{S?SHA\d*\}[\w+/=]{20,}",
        r"""md5(?<=["']md5)[0-9a-f]{32,}""",
    )
]

_KEY_BEGIN = re.compile(r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_KEY_END = re.compile(r"-----END [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
KEY_LENGTH = 16_000
_KEY_LINE = re.compile(r"[A-Za-z0-9+/=]{40,}")
_KEY_ALONE = re.compile(
    r"(?>(?:\s|\\[nr])*)((?>(?:(?>(?:\s|\\[nr]?)*)[A-Za-z0-9+/=]++)+))(?>(?:\s|\\[nr])*)"
)
# Lines may carry a margin (a number, a diff's sign, a file's name) or be escaped as in JSON.
_KEY_REST = re.compile(
    r"(?:[^\n]{0,6}?(?:\n|\\n)[^\n]{0,200}?[A-Za-z0-9+/=]{16,}+)*"
    r"(?:\r?\n[A-Za-z0-9+/=]+(?=\r?\n(?:-|\Z))|\r?\n[A-Za-z0-9+/]+=+)?"
)
_OTHER_KEYS = [
    re.compile(rf"{start}\r?\n((?>(?:[A-Za-z0-9+/=]++\r?(?:\n|\Z))+))")
    for start in (r"Private-Lines: \d+", "-----BEGIN OpenVPN Static key V1-----")  # PuTTY's first.
]


def find(text: str) -> Iterator[Span]:
    """Yield the spans of the secrets in a text, in no order. They may overlap."""
    if len(text) < _SHORTEST:
        return
    yield from _tokens(text)
    yield from _private_keys(text)
    for match in (match for pattern in _OTHER_KEYS for match in pattern.finditer(text)):
        yield Span(match.start(1), match.start(1) + len(match[1].rstrip()), "private-key")
    for pattern in _PASSWORD_HASHES:
        yield from (Span(*match.span(), "password-hash") for match in pattern.finditer(text))
    yield from placed_secrets(text)
    yield from named_secrets(text)


def _tokens(text: str) -> Iterator[Span]:
    for word in _LONG_WORD.finditer(text.encode("ascii", "replace").translate(_MASK)):
        if _CHECKSUM.fullmatch(text, *word.span()):
            continue
        for match in _TOKEN.finditer(text, *word.span()):
            unsure = match["rest"] or match["marked"]
            if unsure and not is_generated(unsure):
                continue
            if not (_is_words(match[0]) or _is_within_data(text, match.start(), word.start())):
                yield Span(*match.span(), _KINDS[(match.lastindex or 0) - 1])


def _is_words(token: str) -> bool:
    """Tell a name such as `sk-folding-cube-spinner` from a key."""
    return bool(re.fullmatch(r"sk-(?!ant-|proj-)[a-z]++(?>(?:[-_]++[a-z]++\d?)+)", token))


def _is_within_data(text: str, start: int, word_start: int) -> bool:
    """Whether what looks like a token's start is only a part of encoded data.

    Enough base64 holds any short prefix by chance, and `2m` without the start of a colour.
    """
    before = text[max(start - 12, 0) : start]
    if re.search(r"(?<!%)[\[\d][A-Za-z]\Z", before):
        return not re.search(r"\[[\d;]*[A-Za-z]\Z", before)
    data = text[max(start - 40, word_start) : start]
    return bool(re.fullmatch(r"[\w+/-]{40}", data)) and is_generated(data) and not data.islower()


def _private_keys(text: str) -> Iterator[Span]:
    """Find the body of each key, also where `head` or `tail` has cut off one of its markers."""
    for begin in _KEY_BEGIN.finditer(text):
        following = _KEY_BEGIN.search(text, begin.end(), begin.end() + KEY_LENGTH)
        limit = following.start() if following else begin.end() + KEY_LENGTH
        end = _KEY_END.search(text, begin.end(), limit)
        limit = end.start() if end else limit
        alone = _KEY_ALONE.fullmatch(text, begin.end(), limit) if end else None
        if alone:
            yield Span(*alone.span(1), "private-key")
            continue
        line = _KEY_LINE.search(text, begin.end(), limit)
        if line and line.start() < begin.end() + 300:
            rest = _KEY_REST.match(text, line.end(), limit)
            last = rest.end() if rest else line.end()
            if end and limit - last < 300:  # The last line may be too short to look like one.
                last = len(text[last:limit].rstrip()) + last
            yield Span(line.start(), last, "private-key")
    previous = 0
    for end in _KEY_END.finditer(text):
        start = max(end.start() - KEY_LENGTH, previous)
        previous = end.end()
        lines = [line.span() for line in _KEY_LINE.finditer(text, start, end.start())]
        first = end.start()
        for begins, ends in reversed(lines):
            if first - ends > 200 or "-----" in text[ends:first]:
                break
            first = begins
        body = text[first : end.start()].rstrip()
        if body:
            yield Span(first, first + len(body), "private-key")
