"""Find values that only their name marks as secret, as in `DB_PASSWORD=…` or `"token": "…"`."""

import re
from collections.abc import Iterator
from itertools import pairwise

_WORDS = (b"pass", b"pwd", b"secret", b"token", b"key", b"credential", b"auth", b"bearer")
_NAME = r"""(?: pass(?:word|wd|phrase) | (?<=_)(?:pass|pwd) | secret | token | credentials? | key
              | authorization | (?<=["'_])auth )(?:[_-]?(?:key|base|value|data)){0,3}"""
_QUOTED = r"""[^\s"'`\\]{8,8000}+"""
# A line of an env file, whose value may hold any punctuation.
_VARIABLE = re.compile(
    rf"""(?=[A-Z_]{{3,40}}=)(?i:{_NAME})=["']?(?P<value>{_QUOTED})""", re.VERBOSE
)
_ASSIGNED = re.compile(
    rf"""(?: bearer[ ]
           | {_NAME} (?: >(?=[^<\s]{{8,200}}<) | (?-i:(?<=[A-Z]))["'],[ ]?(?=["'])
                       | (?:\\?["'])?\]?[ \t]{{0,40}}
                         (?::[ ]?str(?:ing)?[ ]?=|:=|=>|[:=])[ \t]{{0,40}} )
             (?P<quote>[bru]?\\?["'`])?(?:(?:bearer|basic|token)[ ])? )
         (?P<value>(?(quote){_QUOTED}|[^\s"'`\\,;&<>(){{}}\[\]]{{8,8000}}+(?![(\[{{])))""",
    re.VERBOSE | re.IGNORECASE,
)
# Most things called a key are not secret, so these go by the word before it.
_SECRET_KEY = re.compile(
    r"(?i)(?:api|access|private|secret|account|signing|encryption|master|client)[_-]?\Z"
)
_PUBLIC_KEY = re.compile(r"(?:CACHE|PUBLIC|PUB|GPG|PGP|HOST|SORT|PRIMARY|PARTITION|IDEMPOTENCY)_\Z")
_STAND_IN = re.compile(
    r"^(?:[%<{*~@]|\.+/|\$(?:[({]|[A-Z_]+\b|[a-z_]+\b))|\$\{|\{\{|\.\.\.|\[REDACTED|://"
    r"|^(?:sha\d+|md5|h1)[-:]|(?i:example|your[_-]|placeholder|changeme|xxxx|dummy"
    r"|^(?:pass(?:word|wd)?|secret|token|x-oauth-basic|postgres)$"
    r"|^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$)"
)
# A path, a call, an attribute, or a name that speaks of a secret or is made of words.
_CODE = re.compile(
    r"/[\w./-]+|[A-Za-z_][\w.]*[(\[].*|[A-Za-z_]\w*(?:(?:\??\.|::|->)[A-Za-z_]\w*)+[.:!,;)]*"
    r"|[A-Z]+(?:_[A-Z0-9]+)+[,;)]*"
)
_IDENTIFIER = re.compile(r"(?i)(?=\w*(?:pass|pwd|secret|token|key|hash|crypt|str|_[a-z]))[a-z_]\w*")


def named_secrets(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start, end and kind of each."""
    # `lower` may change the length of other scripts, and a search in any case is far slower.
    lowered = text.encode("ascii", "replace").lower()
    for word in _WORDS:
        at = lowered.find(word)
        while at >= 0:
            match = _VARIABLE.match(text, at) or _ASSIGNED.match(text, at)
            if match and _is_secret(match, word, text[max(at - 12, 0) : at]):
                yield *match.span("value"), "password" if word.startswith(b"p") else "secret"
            # Going on from near the end of a long value keeps the search linear.
            at = lowered.find(word, max(at + 1, match.end() - 100 if match else 0))


def is_stand_in(value: str) -> bool:
    """Whether this refers to a secret or illustrates one, or is a digest or a UUID."""
    return bool(_STAND_IN.search(value))


def _is_secret(match: re.Match[str], word: bytes, before: str) -> bool:
    value, is_variable = match["value"], match.re is _VARIABLE
    is_random = len(value) >= 16 and _looks_random(value)
    if is_stand_in(value) or not value.isascii() or not re.search("[A-Za-z]", value):
        return False
    if word == b"key" and not _SECRET_KEY.search(before):
        is_digest = re.fullmatch("(?i)[0-9a-f]{40}|[0-9a-f]{64}", value)
        return is_variable and is_random and not is_digest and not _PUBLIC_KEY.search(before)
    if _CODE.fullmatch(value) and not is_random:
        return False
    # People choose passwords, which are therefore shorter and more like words than tokens are.
    is_password, has_digit = word.startswith(b"p"), bool(re.search(r"\d", value))
    if is_variable:
        return has_digit or is_password or len(value) >= 16
    is_name = not match["quote"] and _IDENTIFIER.fullmatch(value)
    return is_random or (is_password and has_digit and not is_name)


def _looks_random(value: str) -> bool:
    """Whether case and digits alternate more often than they do in names."""
    kinds = [
        "d" if c.isdigit() else "u" if c.isupper() else "l" for c in value[:200] if c.isalnum()
    ]
    changes = sum(a != b and (a, b) != ("u", "l") for a, b in pairwise(kinds))
    return changes >= max(3, len(kinds) / (5 if "d" in kinds else 4))
