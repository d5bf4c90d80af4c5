"""Decide what the model is shown of an output: a status line, a preview and a way to the rest."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from msgspec.structs import replace

from memex_cli import images, verdicts
from memex_cli.core.context import FRAMING, Context, Entry
from memex_cli.events import Image, Index, Output, WithOutput
from memex_cli.text import byte_size, count_lines, decode, plural, readable, split_lines, tokens
from memex_cli.text.excerpts import around, lines_of
from memex_cli.text.terminal import Screen, on_screen

NEARLY_FULL = 0.8
_ENDS_SHARE, _PAGE_SHARE = 1 / 8, 1 / 4
_GAUGE = re.compile(r" \| context \d+%[^\n\]]*(?=\]$)")
_WIDTH = 300
_GAP = 12  # Tokens for the note that marks left-out lines.
# Gravest first, so that thousands of routine errors cannot crowd out one fatal line.
_TROUBLE = (
    re.compile(r"fatal|panic|critical|segmentation fault|traceback \(", re.IGNORECASE),
    re.compile(r"error|exception|fail|assert|denied|not found|^E {2,}", re.IGNORECASE | re.M),
    re.compile(r"warning", re.IGNORECASE),
)


def page_size(context: Context) -> int:
    return int(context.capacity * _PAGE_SHARE)


def fill_in(
    output: Output, context: Context, is_wanted: bool, index: Index, shows_gauge: bool
) -> Output:
    """Give an output its header, preview and hint. `Recorder.present` is the way to call this."""
    if output.image:
        return replace(output, header=_image_header(output.image, output.status, index, context))
    text = decode(output.data, output.encoding)
    share = _PAGE_SHARE if is_wanted or output.view in ("page", "wide") else _ENDS_SHARE
    output = _fit(output, text, int(context.capacity * share), index, context)
    if verdicts.verdict_of(output).failed and not output.failed:  # A pipe has hidden its exit code.
        output = replace(output, status=verdicts.outcome_of(output))
    size = f"{plural(count_lines(text), 'line')}, {byte_size(len(output.data))}"
    fields = [index, output.status, size if text else "no output"]
    if output.redacted:
        fields[2] += f", {plural(output.redacted, 'secret')} redacted"
    if shows_gauge:
        fields.append(_gauge(output, context))
    return replace(output, header=f"[{' | '.join(fields)}]")


def _gauge(output: Output, context: Context) -> str:
    shown = tokens.count(output.preview) + tokens.count(output.hint)
    use = (context.size + shown + 3 * FRAMING) / context.capacity
    if use >= NEARLY_FULL and context.offers("compress_experience"):
        return f"context {use:.0%}, nearly full: call compress_experience"
    return f"context {use:.0%}"


def without_gauge(entries: Iterable[Entry]) -> dict[int, str]:
    """Return new text for each result that has a gauge, which a compaction makes untrue."""
    texts = {}
    for entry in entries:
        header = entry.event.output.header if isinstance(entry.event, WithOutput) else ""
        if _GAUGE.search(header) and header in entry.message.text and not entry.message.images:
            texts[entry.number] = entry.message.text.replace(header, _GAUGE.sub("", header), 1)
    return texts


def _image_header(image: Image, status: str, index: Index, context: Context) -> str:
    width, height = images.sent_size(image, context.setup.budget)
    if context.setup.sees_images and width != image.width:  # Else it would misplace what it sees.
        return f"[{index} | {status} | scaled to {width}x{height}]"
    return f"[{index} | {status}]"


def shorten(output: Output, data: bytes, allowance: int, index: Index, context: Context) -> str:
    """Show a recorded output again, in fewer tokens."""
    # A page of the archive holds no more than itself, so the way on from it must stay.
    hint = output.hint if output.recalled and output.hint.startswith("[Cut") else ""
    output = replace(output, header=f"[{index} | {verdicts.outcome_of(output)}]", hint=hint)
    if output.image:
        hint = "[The image is left out, to make room.]"
        if context.offers("read_experience"):
            hint += f'\n[To see it: read_experience(index="{index}")]'
        return replace(output, hint=hint).shown
    return _fit(output, decode(data, output.encoding), allowance, index, context).shown


def _fit(output: Output, text: str, allowance: int, index: Index, context: Context) -> Output:
    if output.view == "none":
        return output
    screen = _as_shown(output, text)
    if screen.overwritten:  # A stray carriage return may be the very fault that is sought.
        note = "[Shown as a terminal would: a carriage return or a cursor move drew over some of it"
        note += f". The exact bytes are in {index}.]" if context.offers("read_experience") else ".]"
        output = replace(output, hint=f"{note}\n{output.hint}".rstrip())
    numbered_from = output.first_line if output.numbered else None
    if len(screen.text) <= allowance * tokens.MAX_CHARS_PER_TOKEN:
        whole = _legible(screen.text, numbered_from)
        if tokens.fits(whole, allowance):
            return replace(output, preview=whole)
    if output.view == "page":
        shown = page(text, allowance, numbered_from)
        preview = _legible(shown, numbered_from)
        hint = continuation(shown, text, output.first_line, index)
    else:
        kept = _telling_lines(output, screen.text, allowance)
        allowance -= sum(tokens.count(line) + _GAP for line in kept.values())
        preview = ends(screen.text, allowance, output.first_line, kept, screen.origins)
        hint = f'[Shortened. For the rest: read_experience(index="{index}") with lines or grep.]'
    if not context.offers("read_experience"):
        hint = "[Shortened. Ask for less at a time to see the rest.]"
    return replace(output, preview=preview, hint=f"{hint}\n{output.hint}".rstrip())


def _telling_lines(output: Output, text: str, allowance: int) -> dict[int, str]:
    """Return by their numbers the lines that a check's verdict rests on, if there is room."""
    if not (output.job and allowance >= _WIDTH and verdicts.is_check(output.subject)):
        return {}
    lines = text.split("\n")
    width = min(allowance // 4, _WIDTH)
    telling = verdicts.telling_lines(text)
    return {output.first_line + n: readable(squeeze(lines[n], width)) for n in telling}


def _as_shown(output: Output, text: str) -> Screen:
    """Draw a command's output as a terminal would. A file, or a page of one, stays as it is."""
    return Screen(text) if output.view == "page" or output.file else on_screen(text)


def _legible(text: str, numbered_from: int | None) -> str:
    if numbered_from is None:
        return readable(text)
    return readable("".join(f"{n}\t{line}" for n, line in enumerate(lines_of(text), numbered_from)))


def page(text: str, allowance: int, numbered_from: int | None = None) -> str:
    """Return the start of a text, cut at a line unless the first line alone is too long.

    With `numbered_from`, it leaves room for a number before each line.
    """
    shown = tokens.head(text, allowance)
    while shown:
        used = tokens.count(_legible(shown, numbered_from))
        if used <= allowance:
            break
        shown = shown[: min(len(shown) - 1, len(shown) * allowance // used)]
    if shown == text:
        return shown
    whole_lines = shown[: shown.rfind("\n") + 1]
    return whole_lines or shown


def continuation(shown: str, text: str, first: int, index: Index, offset: int = 0) -> str:
    """Give the call that reads on from a page of a text, which starts `offset` into its line."""
    following = first + shown.count("\n")
    last = first + count_lines(text) - 1
    call = f'read_experience(index="{index}", lines="{following}:{last}"'
    if shown.endswith("\n") or not shown:
        return f"[Cut before line {following}. For the rest: {call})]"
    return f"[Cut inside line {following}. For the rest: {call}, offset={offset + len(shown)})]"


def ends(
    text: str, allowance: int, first: int, kept: Mapping[int, str], origins: Sequence[int] = ()
) -> str:
    """Show the head, the tail, and the lines between them that report trouble.

    The lines in `kept` are shown too, by their numbers, and take none of the allowance. For the
    text of a `Screen`, its `origins` number the gaps as the archive does.
    """
    last = first + count_lines(text) - 1
    reach = max(allowance, 0) * tokens.MAX_CHARS_PER_TOKEN + _WIDTH
    start = text.rfind("\n", 0, max(len(text) - reach, 0)) + 1
    tail = zip(range(last, 0, -1), reversed(split_lines(text[start:])), strict=False)
    chosen = dict(kept)
    room = allowance - 2 * _GAP
    width = min(max(room // 4, 40), 2000)

    def add(lines: Iterator[tuple[int, str]], share: int, overhead: int) -> None:
        nonlocal room
        for number, line in lines:
            if number not in chosen:
                line = readable(line)
                cost = tokens.count(line) + overhead
                if cost > share:
                    return
                chosen[number] = line
                share -= cost
                room -= cost

    head = enumerate(lines_of(text), first)
    add(((number, squeeze(line, width)) for number, line in head), room * 3 // 10, 1)
    ending = [(number, squeeze(line, width)) for number, line in tail]
    add(iter(ending), room * 4 // 10, 1)
    add(_trouble(text, first, min(width, _WIDTH)), room, _GAP)
    add(iter(ending), room, 1)

    shown = []
    expected = first
    for number in (*sorted(chosen), last + 1):
        if number > expected:
            gap = [expected, number - 1]
            if origins:
                gap = [first + origins[line - first] for line in gap]
            shown.append(f"[… lines {gap[0]}:{gap[1]} left out]")
        if number in chosen:
            shown.append(chosen[number])
        expected = number + 1
    return "\n".join(shown)


def squeeze(line: str, width: int) -> str:
    line = line.rstrip("\r\n")
    if len(line) <= width + 30:
        return line
    return f"{line[: width // 2]}[… {len(line) - width:,} characters …]{line[-(width // 2) :]}"


def _trouble(text: str, first: int, width: int) -> Iterator[tuple[int, str]]:
    """Yield one line of each shape that reports trouble."""
    shapes = set()
    for pattern in _TROUBLE:
        for number, line in islice(_matching_lines(text, pattern, first, width), 200_000):
            shape = re.sub(r"\d+", "", line)
            if shape not in shapes:
                shapes.add(shape)
                yield number, line


def _matching_lines(
    text: str, pattern: re.Pattern[str], number: int, width: int
) -> Iterator[tuple[int, str]]:
    counted = end = 0
    while match := pattern.search(text, end):
        start = text.rfind("\n", 0, match.start()) + 1
        end = text.find("\n", match.start()) + 1 or len(text)
        number += text.count("\n", counted, start)
        counted = start
        yield number, around(text[start:end], match.start() - start, width)
