import re
from pathlib import Path

import memex_cli


def test_no_pattern_has_a_possessive_repeat_of_a_group():
    """Before 3.11.5, Python matches those wrongly or raises. An atomic group does the same job."""
    possessive = re.compile(r"(?:(?<!\\)\)|\{_[A-Z_]+\})(?:[*+?]|\{+[\d,]+\}+)\+")
    assert possessive.search("(?:a|b)*+") and possessive.search("{_PART}{{0,9}}+")
    files = Path(memex_cli.__file__).parent.rglob("*.py")
    assert [file.name for file in files if possessive.search(file.read_text())] == []
