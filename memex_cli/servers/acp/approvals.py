"""Word a question of the gate's as a request for permission."""

import re

from acp import schema

from memex_cli.events import Reply
from memex_cli.permissions.gate import Answer, Question
from memex_cli.secrets.redactor import Redactor
from memex_cli.servers.acp import calls
from memex_cli.text import one_line, printable, split_lines
from memex_cli.workspace.repository import Repository


def choices(question: Question) -> dict[Answer, schema.PermissionOption]:
    """Return the answers that may be given, with the narrowest yes first."""
    offered: list[tuple[Answer, str, schema.PermissionOptionKind]] = [
        ("yes", "Allow", "allow_once")
    ]
    if question.can_last:
        offered.append(("session", "Open the network for this session", "allow_always"))
    if question.rules:
        offered.append(("always", "Always allow in this repository", "allow_always"))
    offered.append(("no", "Decline", "reject_once"))
    return {
        answer: schema.PermissionOption(option_id=answer, name=name, kind=kind)
        for answer, name, kind in offered
    }


def described(
    name: str, question: Question, repository: Repository, redactor: Redactor
) -> schema.ToolCallUpdate:
    """Describe the call. A question is no event, so nothing of it has been redacted yet."""
    call = redactor.event(Reply("", (question.call,))).calls[0]
    subject = redactor.text(question.subject)
    reason = [f"The agent says: {question.reason}"] if question.reason else []
    details = redactor.text("\n".join([*question.warnings, *reason, *question.offers]))
    content = [calls.passage(text) for text in (subject, details) if text]
    diff = redactor.text(question.diff)
    if diff.startswith("@@") and call.name in ("edit_file", "write_file"):
        content += _hunks(diff, calls.path_of(subject, repository))
    elif diff:
        content.append(calls.passage(diff, "diff"))
    # Some editors show only the title, so the reach and the warnings are there too.
    title = calls.title_of(call.name, subject)
    if question.reach:
        title += f" ({question.reach})"
    for warning in question.warnings:
        title += f" · {printable(one_line(redactor.text(warning), 300))}"
    return schema.ToolCallUpdate(
        tool_call_id=name,
        title=title,
        kind=calls.kind_of(call.name),
        content=content,
        raw_input=call.arguments,
    )


def _hunks(diff: str, path: str) -> list[calls.Content]:
    """Turn each hunk of one file's unified diff into its text before and after."""
    found: list[calls.Content] = []
    for hunk in re.split(r"(?m)^@@ .*\n", diff)[1:]:
        lines = split_lines(printable(hunk))
        old = "".join(line[1:] for line in lines if line[0] in " -")
        new = "".join(line[1:] for line in lines if line[0] in " +")
        found.append(schema.FileEditToolCallContent(path=path, old_text=old or None, new_text=new))
    return found
