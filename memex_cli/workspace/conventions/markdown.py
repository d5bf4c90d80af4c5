"""Read the structure of an instruction file: what it imports, and what it only repeats."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it.token import Token

_IMPORT = re.compile(r"(?<![^\s(])@((?:\\ |[^\s()<>\"'\0])+)")
_ONLY_IMPORTS = re.compile(r"(?:\s*(?:[-*] )?@\S+)*\s*")


def _tokens(text: str) -> list["Token"]:
    from markdown_it import MarkdownIt

    return MarkdownIt().disable(["emphasis", "escape"]).parse(text)


def imports_in(text: str) -> list[str]:
    """List what follows each `@`, outside code."""
    if not _IMPORT.search(text):
        return []
    words = (one.content for t in _tokens(text) for one in t.children or () if one.type == "text")
    found = (match[1] for some in words for match in _IMPORT.finditer(some))
    return list(dict.fromkeys(name.replace("\\ ", " ").rstrip(".,;:!?*") for name in found))


def only_imports(text: str) -> bool:
    return bool(_ONLY_IMPORTS.fullmatch(text))


def without_repeats(text: str, earlier: str) -> str:
    """Drop the paragraphs and list items that an earlier text has, and headings left empty."""
    known = {_gist(block) for _, block in _blocks(earlier)}
    blocks = list(_blocks(text))
    if not any(_gist(block) in known for level, block in blocks if not level):
        return text
    kept: list[str] = []
    headings: list[tuple[int, str]] = []  # Those that wait for something new under them.
    lead = ""  # A repeated line that introduces what follows it.
    for level, block in blocks:
        if level:
            headings = [*(one for one in headings if one[0] < level), (level, block)]
            lead = ""
        elif _gist(block) in known and not (block.lstrip().startswith("```") and _leads(kept)):
            lead = block if _leads([block]) else lead
        else:
            kept += [*(heading for _, heading in headings), lead, block]
            headings = []
            lead = ""
    return "\n".join(filter(None, kept)).strip()


def _leads(blocks: list[str]) -> bool:
    return bool(blocks) and blocks[-1].rstrip().endswith(":")


def _blocks(text: str) -> Iterator[tuple[int, str]]:
    """Yield each outermost block or list item, with its level if it is a heading."""
    starts = {
        token.map[0]: int(token.tag[1]) if token.type == "heading_open" else 0
        for token in _tokens(text)
        if token.map and (token.level == 0 or (token.level == 1 and token.type == "list_item_open"))
    }
    lines = text.split("\n")
    edges = [0, *sorted(starts)[1:], len(lines)]
    for position, start in enumerate(edges[:-1]):
        yield starts.get(start, 0), "\n".join(lines[start : edges[position + 1]])


def _gist(block: str) -> str:
    return " ".join(block.split()).lstrip("-*+ ")
