"""Put other agents' calls and results in the terms of memex's tools, which the memory knows."""

import posixpath
import re
import shlex
from typing import Any

from memex_cli.events import Call, FileUse, Output
from memex_cli.text import count_lines, hash_of, valid
from memex_cli.transcripts.items import Called, Json, Returned
from memex_cli.transcripts.reading import parse

_TOOLS = {
    **dict.fromkeys(("bash", "exec_command", "shell", "shell_command", "bash_command"), "shell"),
    **dict.fromkeys(("write_stdin", "bashoutput"), "job"),
    **dict.fromkeys(("edit", "multiedit"), "edit_file"),
    "read": "read_file",
    "write": "write_file",
}
_ARGUMENTS = {
    **dict.fromkeys(("cmd", "keystrokes"), "command"),
    **dict.fromkeys(("old_string", "oldText", "oldString"), "old"),
    **dict.fromkeys(("new_string", "newText", "newString"), "new"),
    **dict.fromkeys(("file_path", "filePath"), "path"),
    **dict.fromkeys(("replace_all", "replaceAll"), "all"),
}
# A label, or advice to the other harness. Kept, they would make equal calls look different.
_INCIDENTAL = {"description", "justification", "max_output_tokens", "yield_time_ms", "duration"}
_EXIT = re.compile(r"\A(?:Error: )?Exit code (\d{1,9})|Command exited with code (\d{1,9})\s*\Z")
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)


def arguments_of(written: Any) -> Json:
    """Read arguments that were recorded as a JSON string, keeping them if they are not one."""
    try:
        arguments = parse(written) if isinstance(written, str) else written
    except (ValueError, RecursionError):
        arguments = None
    return arguments if isinstance(arguments, dict) else {"input": written}


def translate(called: Called, call_id: str, folder: str) -> Call:
    """Return a call under memex's names for its tool and arguments, if memex has such a tool."""
    name = _TOOLS.get(called.name.lower())
    if not name:
        accepted = re.sub(r"[^A-Za-z0-9_-]", "_", called.name)[:64]  # By every provider.
        return Call(call_id, accepted or "unknown", called.arguments)
    arguments = _renamed(called.arguments)
    words = arguments.get("command")
    if isinstance(words, list):
        arguments["command"] = str(words[-1]) if "-lc" in words else shlex.join(map(str, words))
    path = arguments.get("path")
    if isinstance(path, str):
        arguments["path"] = _relative(path, folder)
    edits = arguments.get("edits")
    if isinstance(edits, list):
        arguments["edits"] = [_renamed(edit) for edit in edits if isinstance(edit, dict)]
    return Call(call_id, name, arguments)


def _renamed(arguments: Json) -> Json:
    return {_ARGUMENTS.get(k, k): value for k, value in arguments.items() if k not in _INCIDENTAL}


def _relative(path: str, folder: str) -> str:
    return posixpath.normpath(path).removeprefix(folder.rstrip("/") + "/") if folder else path


def subject_of(call: Call) -> str:
    named = (call.arguments.get(key) for key in ("command", "pattern", "path", "query", "index"))
    return next((value for value in named if isinstance(value, str)), "")


def patch_of(call: Call) -> str:
    """Return the patch of a call, by Codex's name for it or memex's. Most calls have none."""
    patch = call.arguments.get("input") or call.arguments.get("patch")
    return str(patch) if patch and call.name == "apply_patch" else ""


def patched(call: Call, folder: str) -> list[str]:
    """List the files of a patch, even of one that `apply_patch` would refuse."""
    return [_relative(path.strip(), folder) for path in _PATCHED.findall(patch_of(call))]


def output_of(call: Call, returned: Returned, folder: str) -> Output:
    text = valid(returned.text)
    code = _exit_code(call, returned, text)
    failed = returned.failed or bool(code)
    subject = returned.command or subject_of(call)
    elsewhere = call.arguments.get("workdir")
    if isinstance(elsewhere, str) and call.name == "shell":
        inside = _relative(elsewhere, folder)
        # memex's own commands start in the working folder, so their paths are read from there.
        if folder and inside not in (".", folder.rstrip("/")):
            subject = f"cd {shlex.quote(inside)} && {subject}"
    use = None if failed else _file_use(call, text, folder)
    if use:
        subject = use.path
        status = f"edited {use.path}" if use.changed else use.path
    elif returned.running:
        status = "still running"
    elif code is not None:
        status = f"exit {code}"
    else:
        status = "error" if failed else "done"
    return Output(
        status=status,
        kind="error" if status == "error" else "ran",
        subject=subject,
        failed=failed,
        exit_code=code,
        file=use,
        running=returned.running,
        data=text.encode(),
        view="page" if call.name == "read_file" else "ends",
    )


def _exit_code(call: Call, returned: Returned, text: str) -> int | None:
    """Return the recorded exit code; or, for a finished command with none, the one it implies."""
    if call.name != "shell" or returned.exit_code is not None or returned.running:
        return returned.exit_code
    if returned.is_unsure:
        return None
    if not returned.failed:
        return 0
    stated = _EXIT.search(text)
    return int(stated[1] or stated[2]) if stated else None


def _file_use(call: Call, text: str, folder: str) -> FileUse | None:
    """Say which file a call read or wrote.

    The file itself is not at hand, so what was read or written stands in for its hash.
    """
    known = text if call.name == "read_file" else ascii(call.arguments)
    digest = hash_of(known)
    if call.name == "read_file":
        offset = call.arguments.get("offset")
        start = offset if isinstance(offset, int) else 1
        start = min(max(start, 1), 10**6)
        return FileUse(subject_of(call), digest, start, start + count_lines(text) - 1)
    paths = (
        [subject_of(call)] if call.name in ("edit_file", "write_file") else patched(call, folder)
    )
    lines = count_lines(str(call.arguments.get("content", "")))
    return FileUse(paths[0], digest, 1, lines, changed=True) if paths else None
