"""Read what a hook's exit code and output mean."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from msgspec import Struct

from memex_cli.hooks.process import Exit
from memex_cli.text import one_line
from memex_cli.workspace.conventions.hooks import Hook

_BLOCKS = 2
_FROM_THE_SHELL = 126  # From this code on, the program could not start, or was killed.
_TAKE_PLAIN_TEXT = ("SessionStart", "UserPromptSubmit")
Decision = Literal["", "allow", "ask", "deny"]
_DECISIONS: dict[str | None, Decision] = {"block": "deny", "approve": "allow"}
_DECISIONS |= {"deny": "deny", "allow": "allow", "ask": "ask"}


@dataclass(frozen=True)
class HookReply:
    hook: Hook
    given: dict[str, Any]  # Its input.
    decision: Decision = ""
    reason: str = ""
    context: str = ""  # For the model.
    message: str = ""  # For the user.
    updated_input: dict[str, Any] | None = None
    stop: str = ""  # Why the whole run is to end.
    fault: str = ""
    is_mute: bool = False  # It failed in a way that no hook chooses, so its will is unknown.


class _Permission(Struct):
    behavior: Literal["allow", "deny"]


class _Specific(Struct, rename="camel"):
    additional_context: str | None = None
    permission_decision: Literal["allow", "deny", "ask", "defer"] | None = None
    permission_decision_reason: str | None = None
    updated_input: dict[str, Any] | None = None
    decision: _Permission | None = None


class _Printed(Struct, rename="camel"):
    goes_on: bool | None = msgspec.field(default=None, name="continue")
    suppress_output: bool | None = None
    stop_reason: str | None = None
    system_message: str | None = None
    decision: Literal["block", "deny", "approve", "allow"] | None = None
    reason: str | None = None
    hook_specific_output: _Specific | None = None


def reply_of(hook: Hook, given: dict[str, Any], ended: Exit) -> HookReply:
    if ended.code is None:
        return HookReply(hook, given, fault=ended.fault, is_mute=True)
    if ended.code == _BLOCKS:
        return HookReply(hook, given, "deny", ended.err or ended.out)
    if ended.code:
        how = f"exited with {ended.code}" if ended.code > 0 else f"died of signal {-ended.code}"
        said = one_line(ended.err.rpartition("\n")[2], 200)
        is_mute = not 0 < ended.code < _FROM_THE_SHELL
        return HookReply(hook, given, fault=f"{how}: {said}" if said else how, is_mute=is_mute)
    # A shell's profile, or the hook's own debugging, may print around its JSON.
    start = re.search(r'^[ \t]*(?={\s*["}])', ended.out, re.MULTILINE)
    try:
        document = json.JSONDecoder().raw_decode(ended.out, start.end())[0] if start else {}
        printed = msgspec.convert(document, _Printed)
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        if hook.event not in _TAKE_PLAIN_TEXT:
            fault = f"printed JSON that cannot be used: {str(error).replace('$.', '')}"
            return HookReply(hook, given, fault=fault, is_mute=True)
        printed = _Printed()
    if printed == _Printed() and hook.event in _TAKE_PLAIN_TEXT and ended.out != "{}":
        return HookReply(hook, given, context=ended.out)
    return _reply_in(hook, given, printed)


def _reply_in(hook: Hook, given: dict[str, Any], printed: _Printed) -> HookReply:
    specific = printed.hook_specific_output or _Specific()
    permission = specific.decision.behavior if specific.decision else None
    return HookReply(
        hook,
        given,
        _DECISIONS.get(specific.permission_decision or permission or printed.decision, ""),
        specific.permission_decision_reason or printed.reason or "",
        context=specific.additional_context or "",
        message=printed.system_message or "",
        updated_input=specific.updated_input,
        stop=(printed.stop_reason or "It gave no reason.") if printed.goes_on is False else "",
    )
