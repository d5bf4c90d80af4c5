"""Compare texts by their telling words, whatever form those take."""

import re
from collections.abc import Collection, Iterator

# Chinese, Japanese, Korean and Thai run their words together, so pairs of letters stand for them.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_RUN = re.compile(f"[{_UNSPACED}]+")
# Particles and other grammar, which cut such a run into its telling parts.
_GRAMMAR = re.compile(
    r"[\u3040-\u309f的了是这那个请我你们吗呢吧把被给说很也都就]|问题|项目|功能|一下|可以|需要"
)
_CYRILLIC_ENDING = re.compile(r"(?<=\w{3})(?:[аяы]ми|[аяыи]х|[ое][вмй]|ам|[аяыиеоуюь]+)$")  # noqa: RUF001
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d{2,}")
_FOREIGN = re.compile(r"(?<!\w)[a-zA-Z]*+[^\x00-\x7f\W][\w\u0300-\u036f\u0900-\u0dff]*")
_ENDING = re.compile(r"(?<=\w{3})(ations?|ions?|ments?|ings?|ers?|ies|ed|es|[sye])$")
_PLAIN = frozenset(
    """a about after again ago all also an and any anything are as at back be been before but by
    can could did do does doing during each earlier exact exactly find first for found from
    get getting give go going got had has have here how i if in into is it its just know last
    let like long look many me mention mentioned more much my name need no not now number of
    ok on one only or other our out please print printed recall remember remind report
    reported said saw say see seen set should show showed so some still tell than that the
    their them then there these they this those time to too up us use used using value want
    was we were what when where which while who why will with would yes you your
    это нужно чтобы для того если когда как что или все так уже через""".split()  # noqa: SIM905
)
_LONGEST_SENTENCE = 500
ROOT = 5  # Letters that two forms of a word must share.


def stems(text: str) -> set[str]:
    found: set[str] = set()
    if not text.isascii():
        for run in _RUN.findall(_GRAMMAR.sub(" ", text)):
            found.update(run[n : n + 2] for n in range(len(run) - 1))
        text = _RUN.sub(" ", text)
        # Other languages have other endings, and a word's start has to do.
        foreign = (word.lower() for word in _FOREIGN.findall(text) if len(word) > 2)
        found.update(_CYRILLIC_ENDING.sub("", w)[:ROOT] for w in foreign if w not in _PLAIN)
        text = _FOREIGN.sub(" ", text)
    words = (word.lower() for word in _WORD.findall(text))
    return found | {_ENDING.sub("", word) for word in words if word not in _PLAIN and len(word) > 1}


def is_latin(text: str) -> bool:
    """Whether most of a text's letters are in the script that an English embedder can read."""
    letters = [letter for letter in text[:2000] if letter.isalpha()]
    return 4 * sum(letter > "\u024f" for letter in letters) <= len(letters)


def shared(asked: Collection[str], text: str) -> set[str]:
    """Return the stems that the text has, or has a longer or shorter form of."""
    return alike(asked, stems(text))


def alike(asked: Collection[str], others: Collection[str]) -> set[str]:
    by_root: dict[str, list[str]] = {}
    for own in others:
        by_root.setdefault(own[:ROOT], []).append(own)
    return {
        stem
        for stem in asked
        for own in by_root.get(stem[:ROOT], ())
        if stem.startswith(own) or own.startswith(stem)
    }


def sentences(text: str) -> Iterator[str]:
    """Yield a person's own sentences: not code, and not what they quote."""
    text = re.sub(r"(?ms)^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|^[ \t]*>[^\n]*", "", text)
    text = re.sub(r"(?<=[\w,`/])\n *(?=[a-z`])", " ", text)  # A line that was only wrapped.
    for line in text.replace("\u2019", "'").splitlines():
        line = re.sub(r"^[\s#*+-]*(?:\d+[.)] )?|\*\*(?=[A-Za-z])|(?<=[\w:.])\*\*", "", line)
        for sentence in re.split(r"(?<=[.!?]) +", " ".join(line.split())):
            if 0 < len(sentence) <= _LONGEST_SENTENCE:
                yield sentence
