"""Turn any bytes into text that is safe for a model, a database or a terminal.

The functions for that are here. `tokens` counts a text, `excerpts` picks lines from one, `terminal`
draws a command's output, and `documents` and `charsets` read the files that people save.
"""

import hashlib
import re
from urllib.parse import urlsplit

_UNREADABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
LINE = re.compile(r"[^\n]*\n|[^\n]+")
_SURROGATE = re.compile("[\ud800-\udfff]")


def decode(data: bytes, encoding: str = "utf-8") -> str:
    """Decode so that `encode` gives back the same bytes, valid or not."""
    return data.decode(encoding, "surrogateescape")


def encode(text: str, encoding: str = "utf-8") -> bytes:
    return text.encode(encoding, "surrogateescape")


def valid(text: str) -> str:
    """Join surrogate pairs and replace lone halves, which JSON encoders and SQLite refuse."""
    if not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def readable(text: str) -> str:
    """Spell out stray bytes and control characters for a model."""
    return _UNREADABLE.sub(_spell, text)


def printable(text: str) -> str:
    """Spell out all that a terminal would obey rather than show."""
    return _UNPRINTABLE.sub(_spell, text.replace("\r\n", "\n"))


def _spell(match: re.Match[str]) -> str:
    code = ord(match[0])
    if 0xDC80 <= code <= 0xDCFF:
        code -= 0xDC00
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"


def one_line(text: str, width: int) -> str:
    """Fold white space and cut to `width` characters."""
    line = " ".join(text[: width * 20].split())
    return line if len(line) <= width else line[: width - 1] + "…"


def split_lines(text: str) -> list[str]:
    """Split at line feeds only, as `grep -n` counts, keeping the ends."""
    return LINE.findall(text)


def count_lines(text: str) -> int:
    count = text.count("\n")
    if text and not text.endswith("\n"):
        count += 1
    return count


def backticks(text: str, least: int = 3) -> str:
    """Return a Markdown fence that no run of backticks in the text can close."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def is_address(text: str) -> bool:
    if " " in text or not text.isprintable():  # `urlsplit` overlooks these, and clients do not.
        return False
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def hash_of(text: str) -> str:
    """Return the name that the store keeps a text's blob under."""
    return hashlib.sha256(text.encode()).hexdigest()


def ago(seconds: float) -> str:
    for unit, length in (
        ("year", 365 * 86400),
        ("month", 30 * 86400),
        ("day", 86400),
        ("hour", 3600),
        ("minute", 60),
    ):
        if seconds >= length:
            return f"{plural(int(seconds // length), unit)} ago"
    return "just now"


def duration(seconds: float) -> str:
    """Write a length of time as `seconds_in` reads it, such as `1h30m`."""
    hours, rest = divmod(seconds, 3600)
    parts = zip((hours, *divmod(rest, 60)), "hms", strict=True)
    return "".join(f"{number:g}{unit}" for number, unit in parts if number) or "0s"


def seconds_in(span: str) -> float:
    """Read a length of time such as `90s`, `1h30m` or `2 days`. What is none gives 0.

    Months are none, since `m` stands for minutes.
    """
    part = r"(\d{1,9}(?:\.\d+)?) ?(?!mo|ms|mil)([smhdwy])[a-z]* ?"
    span = span.strip().lower()
    if not re.fullmatch(f"(?:{part})+", span):
        return 0
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}
    return sum(float(number) * units[unit] for number, unit in re.findall(part, span))


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def money(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:.2f}"


def byte_size(size: float) -> str:
    for unit in ("B", "kB", "MB"):
        if size < 999.5:  # More would be rounded to 1e+03.
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.1f} GB"
