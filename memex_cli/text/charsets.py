"""Ask charset-normalizer which of the common encodings a file is in."""

import codecs
import math
import re
from contextlib import suppress
from typing import NamedTuple

from memex_cli.text import decode

WESTERN = "cp1252"
# Of two that score alike, the earlier is taken. The last three hold Shift-JIS, EUC-KR and Big5.
_COMMON = ["utf_8", "utf_16", WESTERN, "cp1251", "gbk", "gb18030", "cp932", "cp949", "cp950"]
# The library scores a sample. Long runs of ASCII say nothing, and would fill it, so their middles
# are left out, by an even number of bytes: that makes nothing valid or invalid in any encoding.
_FILLER = re.compile(rb"(?<=[\t-~]{8})(?:[\t-~]{16})+(?=[\t-~]{8})")
_SAMPLE = 2048  # Bytes.
_GARBLED = 0.2  # The share of odd characters from which the library, by default, gives up.
_TIE = 8  # Odd characters by which two readings may differ, and be as likely as each other.


class Charset(NamedTuple):
    name: str  # Python's. Bytes that fit none are kept, as they are, in `utf-8`.
    rivals: tuple[str, ...] = ()  # Others that the file is about as likely to be in.


def charset_of(data: bytes) -> Charset:
    """Pick among the library's readings: Unicode if that is one, and Western in a tie.

    Its own first choice would not do, since `café` scores no better than the Cyrillic `cafй`.
    """
    with suppress(UnicodeDecodeError):  # The library is slow to load, and would say the same.
        data.decode()
        return Charset("utf-8")
    from charset_normalizer import from_bytes

    sample = _FILLER.sub(b"", data)
    matches = from_bytes(
        sample,
        cp_isolation=_COMMON,
        steps=1,
        chunk_size=_SAMPLE,
        threshold=math.inf,  # Valid UTF-8 must be among the readings, however odd it looks.
        preemptive_behaviour=False,  # A `coding:` line often outlives a conversion to UTF-8.
    )
    readings = {min(match.could_be_from_charset, key=_COMMON.index): match for match in matches}
    if "utf_8" in readings or not readings:
        return Charset("utf-8")
    if "utf_16" in readings:
        return Charset("utf-16-be" if data.startswith(codecs.BOM_UTF16_BE) else "utf-16-le")
    best = matches[0]
    name = min((n for n, match in readings.items() if not best < match), key=_COMMON.index)
    likely = best.chaos + _TIE / min(len(sample), _SAMPLE)
    if WESTERN in readings and (readings[WESTERN].chaos <= likely or best.chaos >= _GARBLED):
        return Charset(WESTERN)
    if best.chaos >= _GARBLED:
        return Charset("utf-8")
    rivals = (
        other
        for other, match in readings.items()
        if other != name and match.chaos <= likely and match.coherence >= best.coherence
    )
    return Charset(name, tuple(rivals))


def decode_file(data: bytes) -> str:
    """Return the text of a file, with its mark and line ends. A stray byte is a surrogate."""
    return decode(data, charset_of(data).name)
