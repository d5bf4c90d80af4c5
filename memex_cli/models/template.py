"""Render a request with a model's chat template, making up for what the template leaves out."""

import json
import re
from typing import Any

from memex_cli.errors import ModelSettingsError
from memex_cli.events import Call, ToolSchema, to_builtins
from memex_cli.models import chat
from memex_cli.prompts import prompt
from memex_cli.protocols import Message, Request


class Template:
    def __init__(self, name: str, tokenizer: Any, thinking: bool) -> None:
        if not tokenizer.chat_template:
            raise ModelSettingsError(f"hf/{name} has no chat template. Use an instruct model.")
        self._tokenizer, self._thinking = tokenizer, thinking
        special = (t.content for t in tokenizer.added_tokens_decoder.values() if t.special)
        self._special = re.compile("|".join(map(re.escape, special)) or "(?!)")
        self._native = self._knows_tools()

    def _knows_tools(self) -> bool:
        """Many templates drop the schemas, or earlier calls, without a word."""
        probe = Request(
            "system",
            (ToolSchema("probe", "probe-schema", {"type": "object", "properties": {}}),),
            (
                Message("user", "task"),
                Message("assistant", "", (Call("probe0001", "probe", {"key": "probe-call"}),)),
                Message("tool", "probe-result", call_id="probe0001"),
            ),
        )
        try:
            text = self._apply(_structured(probe), chat.tools(probe))
        except Exception:  # A template is a program, and may raise anything.
            return False
        return all(f"probe-{part}" in text for part in ("schema", "call", "result"))

    def render(self, request: Request) -> str:
        if self._native:
            return self._apply(_structured(request), chat.tools(request))
        return self._apply(_as_text(request), None)

    def opening(self, request: Request, rendered: str) -> str:
        """Return words to begin the reply with, where it must be a call and the form is known."""
        start = '<tool_call>\n{"name":'
        if not request.must_call or start not in rendered or self._thinking:
            return ""
        return start + f' "{request.must_call[0]}",' * (len(request.must_call) == 1)

    def _apply(self, messages: list[chat.Json], tools: list[chat.Json] | None) -> str:
        return str(
            self._tokenizer.apply_chat_template(
                self._defuse(messages),
                tools=tools,
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=self._thinking,
            )
        )

    def _defuse(self, value: Any) -> Any:
        """Break up control tokens in the text, so that a file cannot end a turn or start one."""
        if isinstance(value, str):
            return self._special.sub(lambda match: f"{match[0][0]}\u200b{match[0][1:]}", value)
        if isinstance(value, list):
            return [self._defuse(item) for item in value]
        if isinstance(value, dict):
            return {self._defuse(key): self._defuse(item) for key, item in value.items()}
        return value


def _structured(request: Request) -> list[chat.Json]:
    messages = chat.messages(request)
    for message in messages:
        message["content"] = message["content"] or ""
        for call in message.get("tool_calls", ()):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return messages


def _as_text(request: Request) -> list[chat.Json]:
    def line(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    schemas = "\n".join(line(to_builtins(schema)) for schema in request.tools)
    system = f"{request.system}\n\n{prompt('written_calls', schemas=schemas)}"
    messages = [{"role": "system", "content": system}]
    for message in request.messages:
        calls = [
            f"<tool_call>\n{line({'name': call.name, 'arguments': call.arguments})}\n</tool_call>"
            for call in message.calls
        ]
        role = "assistant" if message.role == "assistant" else "user"
        text = "\n".join(piece for piece in (message.text, *calls) if piece)
        if message.role == "tool":
            text = f"<tool_response>\n{text}\n</tool_response>"
        if messages[-1]["role"] == role:
            text = f"{messages.pop()['content']}\n{text}"
        messages.append({"role": role, "content": text})
    return messages
