"""Describe a call to a hook, under the tool's name and with the keys that the hook expects."""

import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from msgspec import Struct

from memex_cli.bash.effects import effects_of
from memex_cli.errors import ToolError
from memex_cli.events import Call, Output
from memex_cli.protocols import Action
from memex_cli.tools.files import EditCall, WriteCall
from memex_cli.tools.patch.tool import PatchCall
from memex_cli.tools.read import ReadCall
from memex_cli.tools.shell import ShellCall
from memex_cli.tools.typed import Arguments
from memex_cli.workspace.conventions.hooks import Hook
from memex_cli.workspace.repository import Repository

Payload = dict[str, Any]
# What other agents call each tool, Claude Code's name first.
_NAMES = {
    "shell": ("Bash",),
    "read_file": ("Read",),
    "edit_file": ("Edit", "MultiEdit", "apply_patch"),
    "write_file": ("Write", "apply_patch"),
    "apply_patch": ("Edit", "Write", "MultiEdit"),
}
_NAMED_ALIKE = {"delegate": ("Agent", "Task"), "update_plan": ("TodoWrite",)}  # With other keys.
_KEYS = {"path": "file_path", "old": "old_string", "new": "new_string", "all": "replace_all"}
_ARGUMENTS: dict[str, type[Struct]] = {
    "shell": ShellCall,
    "read_file": ReadCall,
    "edit_file": EditCall,
    "write_file": WriteCall,
    "apply_patch": PatchCall,
}
_CONDITION = re.compile(r"(\w+)\((.*)\)", re.DOTALL)


def describe(hook: Hook, call: Call, action: Action, repository: Repository) -> list[Payload]:
    """Return what a hook is to be run on: nothing if it does not match, else mostly one payload.

    A hook that expects `Edit` knows one file at a time, so it gets each file of a patch.
    """
    names = [*_NAMES.get(call.name, ()), call.name, *_NAMED_ALIKE.get(call.name, ())]
    if hook.dialect == "codex":
        names.sort(key=lambda name: name != "apply_patch")
    name = next(filter(hook.matches, names), None)
    if not name or not _meets(hook.condition, names, action, repository):
        return []
    if call.name == "apply_patch" and name != "apply_patch":
        parts = (replace(action, subject=path, paths=(path,)) for path in action.paths)
        met = (one.subject for one in parts if _meets(hook.condition, names, one, repository))
        action = replace(action, paths=tuple(met))
    inputs = _inputs(name, call, action, repository)
    return [{"tool_name": name, "tool_input": one, "tool_use_id": call.id} for one in inputs]


def _inputs(name: str, call: Call, action: Action, repository: Repository) -> Iterator[Payload]:
    if call.name not in _NAMES:
        yield call.arguments
        return
    given = call.arguments | _renamed(_as_read(call))
    if call.name == "shell":  # A model may have left the folder to `workdir`.
        yield given | {"command": action.subject}
    elif name == "apply_patch":
        yield given | {"command": _patch(call, action)}
    else:
        if call.name == "apply_patch":
            patch = _patch(call, action)
            old, new = ("\n".join(re.findall(rf"(?m)^\{sign}(.*)", patch)) for sign in "-+")
            given |= {"old_string": old, "new_string": new, "content": new}
        elif call.name == "edit_file":
            edits = _edits(given)
            keys = ("old_string", "new_string")
            given |= {key: "\n".join(str(edit.get(key, "")) for edit in edits) for key in keys}
            given |= {"edits": edits} if "edits" in given else {}
        for path in action.paths:
            yield given | {"file_path": str(repository.resolve(path))}


def _as_read(call: Call) -> Payload:
    """Return a call's arguments as its tool reads them, however the model has spelled them."""
    try:
        return _arguments_of(call.name).coerced(call.arguments)
    except ToolError:  # A program's own tool has taken the name.
        return call.arguments


@cache
def _arguments_of(tool: str) -> Arguments[Struct]:
    return Arguments(tool, _ARGUMENTS[tool])


def _renamed(arguments: Payload) -> Payload:
    return arguments | {_KEYS[key]: value for key, value in arguments.items() if key in _KEYS}


def _edits(given: Payload) -> list[Payload]:
    listed = given["edits"] if isinstance(given.get("edits"), list) else []
    edits = (_renamed(one) for one in (given, *listed) if isinstance(one, dict))
    keys = ("old_string", "new_string")
    return [{key: one.get(key) or "" for key in keys} for one in edits if one.get(keys[0])]


def _patch(call: Call, action: Action) -> str:
    """Write a call that changes files as Codex would have."""
    given = _renamed(_as_read(call))
    if call.name == "apply_patch":
        return str(given.get("patch", ""))
    if call.name == "write_file":
        lines = [f"*** Add File: {action.subject}", *_marked("+", given.get("content"))]
    else:
        lines = [f"*** Update File: {action.subject}"]
        for edit in _edits(given):
            lines += ["@@", *_marked("-", edit["old_string"]), *_marked("+", edit["new_string"])]
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def _marked(sign: str, text: object) -> list[str]:
    return [sign + line for line in str(text or "").splitlines()]


def _meets(condition: str, names: list[str], action: Action, repository: Repository) -> bool:
    """Whether a call meets a hook's `if`, such as `Bash(git *)` or `Edit(*.ts)`."""
    match = _CONDITION.fullmatch(condition.strip())
    if not match:
        return not condition or condition in names
    subjects = [action.subject]
    if action.effect == "execute":
        subjects += map(" ".join, effects_of(action.subject).commands)
    for path in map(repository.resolve, action.paths):
        subjects += [path.name, str(path).removeprefix(f"{repository.root}/")]
    pattern = re.sub(r":\*$", " *", match[2]).removeprefix("./").replace("**/", "*")
    patterns = (pattern, pattern.removesuffix(" *"), pattern.lstrip("/"))
    return match[1] in names and any(fnmatchcase(s, p) for s in subjects for p in patterns)


def revised(call: Call, given: Payload, updated: Payload) -> Payload:
    """Return a call's arguments, with what a hook has changed of the input that it was `given`."""
    if call.name not in _NAMES:
        return updated
    ours = {theirs: own for own, theirs in _KEYS.items()} | {"content": "content"}
    ours["command"] = "patch" if call.name == "apply_patch" else "command"
    changed = {
        key: value for key, value in updated.items() if key in ours and given.get(key) != value
    }
    edits = updated.get("edits")
    if isinstance(edits, list) and edits != given.get("edits"):
        listed = (one for one in edits if isinstance(one, dict))
        own = [{ours.get(key, key): value for key, value in one.items()} for one in listed]
        return {"path": changed.get("file_path", _as_read(call).get("path")), "edits": own}
    if not changed:
        return call.arguments
    # The command that the hook saw had the folder in it.
    kept = {k: v for k, v in _as_read(call).items() if k != "workdir" or "command" not in changed}
    return kept | {ours[key]: value for key, value in changed.items()}


def response(hook: Hook, payload: Payload, output: Output, text: str) -> Payload:
    """Return the keys that tell a hook how a call went."""
    if hook.event == "PostToolUseFailure":
        code = f"Exit code {output.exit_code}\n" if output.exit_code else ""
        return {"error": code + text}
    if hook.dialect == "codex":
        return {"tool_response": text}
    if "file_path" in payload["tool_input"] and not payload["tool_name"].startswith("mcp__"):
        path = payload["tool_input"]["file_path"]
        return {"tool_response": {"filePath": path, "success": not output.failed}}
    fields = {"stdout": text, "stderr": "", "interrupted": output.kind == "interrupted"}
    return {"tool_response": fields | {"exit_code": output.exit_code}}
