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
    **dict.fromkeys(("old_string", "oldText"), "old"),
    **dict.fromkeys(("new_string", "newText"), "new"),
    "file_path": "path",
    "replace_all": "all",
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
    if not (name := _TOOLS.get(called.name.lower())):
        accepted = re.sub(r"[^A-Za-z0-9_-]", "_", called.name)[:64]  # By every provider.
        return Call(call_id, accepted or "unknown", called.arguments)
    arguments = _renamed(called.arguments)
    if isinstance(words := arguments.get("command"), list):
        arguments["command"] = str(words[-1]) if "-lc" in words else shlex.join(map(str, words))
    if isinstance(path := arguments.get("path"), str):
        arguments["path"] = _relative(path, folder)
    if isinstance(edits := arguments.get("edits"), list):
        arguments["edits"] = [_renamed(edit) for edit in edits if isinstance(edit, dict)]
    return Call(call_id, name, arguments)


def _renamed(arguments: Json) -> Json:
    return {_ARGUMENTS.get(k, k): value for k, value in arguments.items() if k not in _INCIDENTAL}


def _relative(path: str, folder: str) -> str:
    return posixpath.normpath(path).removeprefix(folder.rstrip("/") + "/") if folder else path


def subject_of(call: Call) -> str:
    named = (call.arguments.get(key) for key in ("command", "pattern", "path", "query", "index"))
    return next((value for value in named if isinstance(value, str)), "")


def patched(call: Call, folder: str) -> list[str]:
    """List the files of a Codex patch."""
    patch = str(call.arguments.get("input")) if call.name == "apply_patch" else ""
    return [_relative(path.strip(), folder) for path in _PATCHED.findall(patch)]


def output_of(call: Call, returned: Returned, folder: str) -> Output:
    code, text = returned.exit_code, valid(returned.text)
    if call.name == "shell" and code is None and not returned.running:
        stated = _EXIT.search(text) if returned.failed else None
        code = int(stated[1] or stated[2]) if stated else None if returned.failed else 0
    failed, subject = returned.failed or bool(code), returned.command or subject_of(call)
    if isinstance(elsewhere := call.arguments.get("workdir"), str) and call.name == "shell":
        inside = _relative(elsewhere, folder)
        # memex's own commands start in the working folder, so their paths are read from there.
        if folder and inside not in (".", folder.rstrip("/")):
            subject = f"cd {shlex.quote(inside)} && {subject}"
    use = None if failed else _file_use(call, text, folder)
    if use:
        status = subject = use.path
        status = f"edited {status}" if use.changed else status
    elif returned.running:
        status = "still running"
    else:
        status = f"exit {code}" if code is not None else "error" if failed else "done"
    return Output(
        status=status,
        subject=subject,
        failed=failed,
        exit_code=code,
        file=use,
        running=returned.running,
        data=text.encode(),
        view="page" if call.name == "read_file" else "ends",
    )


def _file_use(call: Call, text: str, folder: str) -> FileUse | None:
    """The file itself is not at hand, so what was read or written stands in for its hash."""
    known = text if call.name == "read_file" else ascii(call.arguments)
    digest = hash_of(known)
    if call.name == "read_file":
        start = offset if isinstance(offset := call.arguments.get("offset"), int) else 1
        start = min(max(start, 1), 10**6)
        return FileUse(subject_of(call), digest, start, start + count_lines(text) - 1)
    paths = (
        [subject_of(call)] if call.name in ("edit_file", "write_file") else patched(call, folder)
    )
    lines = count_lines(str(call.arguments.get("content", "")))
    return FileUse(paths[0], digest, 1, lines, changed=True) if paths else None
