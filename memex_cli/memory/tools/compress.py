"""The `compress_experience` tool: the model's own summary, and the evidence that it names."""

import re
from collections.abc import Container, Iterable, Iterator
from itertools import chain, count

from msgspec import Struct
from msgspec.structs import replace

from memex_cli.errors import ToolError, UsageError
from memex_cli.events import Block, Output, Reply, Summary, UserMessage, WithOutput
from memex_cli.memory.compaction.names import strings_in
from memex_cli.memory.records import Record, resolve_for_actor
from memex_cli.protocols import CallContext, Outcome, Tool
from memex_cli.store import Store
from memex_cli.text import count_lines, encode, plural
from memex_cli.tools.typed import Lines, TypedTool

_LONGEST_NAME = 56
_LIKE_INDEX = re.compile(r"[sfu]?\d+|s\d+\..*", re.IGNORECASE)
_SEARCHED_EVENTS = 3000


class BlockCall(Struct):
    name: str
    content: str = ""
    index: str = ""
    lines: Lines = ""
    start: str = ""
    mid: str = ""
    end: str = ""


class CompressCall(Struct):
    """Replace your earlier steps with a summary of progress and plans that cites indices. Each
    block names evidence to read later: your own content, an index, or the span of an output that
    has the exact texts start, mid and end."""

    summary: str
    blocks: list[BlockCall] = []


class Compress:
    def __init__(self, store: Store) -> None:
        self._store = store

    def tools(self) -> list[Tool]:
        return [TypedTool("compress_experience", "memory", CompressCall, self._compress)]

    async def _compress(self, call: CompressCall, context: CallContext) -> Outcome:
        blocks: dict[str, Block] = {}
        for block in call.blocks:
            name = _mended(block.name, blocks)
            try:
                blocks[name] = self._block(replace(block, name=name), context)
            except (ToolError, UsageError) as error:
                raise ToolError(f"Nothing was compressed. Block {block.name!r}: {error}") from error
        saved = "".join(f"s{context.session}.{name}\n" for name in blocks)
        output = Output(
            status=f"compressed, {plural(len(blocks), 'block')}", recalled=True, data=saved.encode()
        )
        return Outcome(output, (*blocks.values(), Summary(call.summary)))

    def _block(self, block: BlockCall, context: CallContext) -> Block:
        anchored = bool(block.start or block.mid or block.end)
        has_content = bool(block.content)
        has_source = bool(block.index) or anchored
        if has_content == has_source or (block.lines and not block.index):
            raise ToolError("Give one of: content; index, with optional lines; start, mid and end.")
        if block.content:
            status = f"your note, {plural(count_lines(block.content), 'line')}"
            return Block(block.name, Output(status=status, data=block.content.encode()))
        record = None
        if block.index:
            event = resolve_for_actor(self._store, block.index, context.session)
            record = Record.read(self._store, event).lines(block.lines)
        if anchored or record is None:
            record = self._span(block, context, record)
        source = record.event
        last = record.first_line + count_lines(record.text) - 1
        output = Output(
            status=f"lines {record.first_line}:{last} of {source.index}",
            recalled=True,
            file=source.output.file if isinstance(source, WithOutput) else None,
            data=encode(record.text, record.encoding),
            encoding=record.encoding,
            first_line=record.first_line,
        )
        return Block(block.name, output, sources=(source.index,))

    def _span(self, block: BlockCall, context: CallContext, within: Record | None) -> Record:
        """Find the anchors inside one record, the newest first."""
        if not (block.start.strip() and block.end.strip()):
            raise ToolError("Anchors need both start and end.")
        records: Iterable[Record] = [within] if within else self._candidates(context)
        for record in records:
            span = find_span(record.text, block.start, block.mid, block.end)
            if span:
                first = record.first_line + record.text.count("\n", 0, span.start)
                return Record(record.event, record.text[span], record.encoding, first)
        raise ToolError("No one record has start, mid and end in that order. Copy them exactly.")

    def _candidates(self, context: CallContext) -> Iterator[Record]:
        first = max(context.index.number - _SEARCHED_EVENTS, 1)
        for event in reversed(list(self._store.events(context.session, first))):
            if isinstance(event, UserMessage | WithOutput):
                yield Record.read(self._store, event)
            # A compressing call holds its own anchors, and so would match itself.
            elif isinstance(event, Reply) and all(
                c.name != "compress_experience" for c in event.calls
            ):
                texts = strings_in([event.text, [call.arguments for call in event.calls]])
                yield Record(event, "\n".join(texts))


def _mended(written: str, taken: Container[str]) -> str:
    """Make a name that can follow a session in an index. To refuse one would cost the summary."""
    name = re.sub(r"[^\w.-]+", "-", written).strip(".-")[:_LONGEST_NAME].rstrip(".-")
    if not name or _LIKE_INDEX.fullmatch(name):
        name = f"block-{name}".rstrip("-")
    numbered = (f"{name}-{number}" for number in count(2))
    return next(one for one in chain([name], numbered) if one not in taken)


def find_span(text: str, start: str, mid: str, end: str) -> slice | None:
    """Return a tight span with the anchors in order, which may differ in white space only."""
    for loose in (False, True):
        opening, middle, closing = (
            re.compile(r"\s++".join(map(re.escape, anchor.split())) if loose else re.escape(anchor))
            for anchor in (start, mid, end)
        )
        first = opening.search(text)
        inner = middle.search(text, first.start()) if first else None
        last = closing.search(text, inner.start()) if inner else None
        while first and inner and last and last.end() < max(first.end(), inner.end()):
            last = closing.search(text, last.start() + 1)
        if first and inner and last:
            # Of several starts before the middle anchor, the nearest is the one that was meant.
            starts = [m.start() for m in opening.finditer(text, first.start(), last.end())]
            return slice(max(at for at in starts if at <= inner.start()), last.end())
    return None
