"""Show a tool call as an editor wants it: with a kind, a title, places, its outcome and diffs."""

import re
from contextlib import suppress

from acp import schema

from memex_cli.checkpoints.changes import contents, is_binary, net_changes, some
from memex_cli.checkpoints.shadow import Shadow
from memex_cli.errors import MemexError
from memex_cli.events import Call, FilesChanged, Output, WithOutput
from memex_cli.secrets.redactor import Redactor
from memex_cli.text import backticks, decode, one_line, printable, readable
from memex_cli.verdicts import has_gone_wrong, outcome_of
from memex_cli.workspace.repository import Repository

_KINDS: dict[str, schema.ToolKind] = {
    "read_file": "read",
    "read_experience": "read",
    "search_experience": "search",
    "edit_file": "edit",
    "write_file": "edit",
    "apply_patch": "edit",
    "shell": "execute",
    "job": "execute",
    "update_plan": "think",
    "compress_experience": "think",
    "remember": "think",
}
_SUBJECTS = ("command", "path", "query", "index", "task")  # The arguments that name a call.
_MOST_FILES = 40  # With a diff, for one call.
_LARGEST_FILE = 500_000  # Bytes.

Content = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)


def kind_of(tool: str) -> schema.ToolKind:
    return _KINDS.get(tool, "other")


def title_of(tool: str, subject: str) -> str:
    line = printable(one_line(subject, 300))
    return line if tool == "shell" and line else f"{printable(tool)} {line}".strip()


def fenced(text: str, language: str = "") -> str:
    """Keep text from being read as Markdown, which could hide some of it or fetch an image."""
    fence = backticks(text)
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def passage(text: str, language: str = "") -> Content:
    block = schema.TextContentBlock(text=fenced(text, language))
    return schema.ContentToolCallContent(content=block)


def path_of(name: str, repository: Repository) -> str:
    """Return the absolute path that the protocol asks for."""
    return readable(str(repository.resolve(name.replace("\0", ""))))


def announced(name: str, call: Call, repository: Repository) -> schema.ToolCallStart:
    """Describe a call that the model has asked for. `name` is its id for the editor."""
    given = {key: value for key, value in call.arguments.items() if isinstance(value, str)}
    subject = next((given[key] for key in _SUBJECTS if key in given), "")
    locations = []
    if "path" in given and call.name in _KINDS:
        locations = [schema.ToolCallLocation(path=path_of(given["path"], repository))]
    return schema.ToolCallStart(
        tool_call_id=name,
        title=title_of(call.name, subject),
        kind=kind_of(call.name),
        status="pending",
        locations=locations,
        raw_input=call.arguments,
    )


def ended(name: str, event: WithOutput, repository: Repository) -> schema.ToolCallProgress:
    """Describe an outcome. It has failed by its verdict, so a pipe to `tail` hides nothing."""
    output = event.output
    locations = [
        schema.ToolCallLocation(path=path_of(use.path, repository), line=max(use.start, 1))
        for use in output.files
    ]
    return schema.ToolCallProgress(
        tool_call_id=name,
        status="failed" if has_gone_wrong(output) else "completed",
        content=[passage(f"{event.index} {outcome_of(output)}\n{_told(output)}")],
        locations=locations or None,
    )


def _told(output: Output) -> str:
    if output.kind in ("refused", "held", "unknown"):  # The rest is advice for the model.
        return re.split(r"(?<=\.) ", output.preview)[0]
    return output.preview


def diffs(event: FilesChanged, repository: Repository, redactor: Redactor) -> list[Content]:
    """Return each changed file before and after, and name those that cannot be shown so."""
    found: list[Content] = []
    left = dict.fromkeys(event.files)
    with suppress(MemexError):  # The checkpoints are gone, and `memex diff` says why.
        shadow = Shadow(repository)
        changes = net_changes(shadow, [event])[:_MOST_FILES]
        data = contents(shadow, changes)
        for change in changes:
            versions = data[change.before], data[change.after]
            if any(is_binary(one) or len(one) > _LARGEST_FILE for one in versions):
                continue
            old, new = (readable(redactor.text(decode(one))) for one in versions)
            path = readable(str(repository.root / change.path))
            found.append(
                schema.FileEditToolCallContent(
                    path=path, old_text=old if change.before else None, new_text=new
                )
            )
            left.pop(readable(change.path), None)
    return [*found, passage(f"Changed: {some(left)}")] if left else found
