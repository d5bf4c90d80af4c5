"""Forms in which secrets are written, with made-up values.

Each TOML file here maps a form's name to its text, or to a `command` and its `output`. What must be
redacted stands between « and ». So that no file holds anything like a real token, ⟨a36⟩ stands for
36 random characters of the alphabet `a`, ⟨uuid⟩ for a UUID, and ⟨⟩ for nothing.
"""

import random
import re
import string
import tomllib
import uuid
from dataclasses import dataclass
from pathlib import Path

LISTS = sorted(Path(__file__).parent.glob("*.toml"))
_ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "b": string.ascii_letters + string.digits + "+/",
    "d": string.digits,
    "h": string.digits + "abcdef",
    "l": string.ascii_lowercase + string.digits,
    "U": string.ascii_uppercase + "234567",
}


@dataclass(frozen=True)
class Form:
    name: str
    command: str  # The one that printed the text, where that matters.
    text: str
    secrets: list[str]


def read_forms(path: Path) -> list[Form]:
    listed = tomllib.loads(path.read_text(encoding="utf-8"))
    return [_form(name, written) for name, written in listed.items()]


def _form(name: str, written: str | dict[str, str]) -> Form:
    fields = {"command": "", "output": written} if isinstance(written, str) else written
    chance = random.Random(name)
    marked = re.sub("⟨(.*?)⟩", lambda match: _made_up(match[1], chance), fields["output"])
    return Form(name, fields["command"], re.sub("[«»]", "", marked), re.findall("«(.*?)»", marked))


def _made_up(recipe: str, chance: random.Random) -> str:
    if not recipe:
        return ""
    if recipe == "uuid":
        return str(uuid.UUID(int=chance.getrandbits(128), version=4))
    return "".join(chance.choices(_ALPHABETS[recipe[0]], k=int(recipe[1:])))
