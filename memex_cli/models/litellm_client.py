"""Hosted providers and Ollama, through litellm."""

from functools import partial
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from memex_cli.errors import TransientModelError
from memex_cli.events import Reply
from memex_cli.models import chat, claude, libraries, ollama
from memex_cli.models.calls import goes_in_circles, has_said_enough
from memex_cli.models.failures import classify
from memex_cli.protocols import OnDelta, Request

_OPAQUE = ("thinking_blocks", "reasoning_items", "provider_specific_fields")
# Unless told not to, OpenAI's Responses API makes the model fill in every optional argument.
_STRICT_UNASKED = ("openai/", "azure/", "openrouter/openai/")


class LiteLLMModel:
    def __init__(
        self, name: str, api_base: str | None, options: dict[str, Any], silence: float
    ) -> None:
        self._name, self._api_base, self._silence = name, api_base, silence
        self._options = options
        self._litellm: Any = None

    async def reply(self, request: Request, on_delta: OnDelta) -> Reply:
        litellm = self._litellm = _prepared()
        loose = {"strict": False} if self._name.startswith(_STRICT_UNASKED) else {}
        # Leaving a stream early loses its usage, which only a model that costs nothing can spare.
        is_local = self._name.startswith("ollama_chat/")
        enough = partial(has_said_enough, request=request) if is_local else None
        stream = chat.Stream(on_delta, enough)
        response: Any = None

        async def opening() -> Any:
            nonlocal response
            response = await litellm.acompletion(
                model=self._name,
                api_base=self._api_base,
                messages=self._messages(request),
                tools=chat.tools(request, **loose) or None,
                stream=True,
                stream_options={"include_usage": True},
                max_retries=0,
                timeout=self._silence + 1,
                **self._options_for(request),
            )
            return response

        try:
            await stream.read(opening(), self._silence)
            # litellm adds a last chunk that says "stop" to a stream that merely closed.
            finished = response.received_finish_reason or response.received_any_finish_reason
            if not (finished or stream.abandoned):
                raise TransientModelError("The stream ended before the reply did.")
            reply = stream.reply()
            opaque = self._opaque(stream.chunks)
        except Exception as error:
            raise classify(error, self._name, self._api_base, self._silence) from error
        finally:
            if response is not None:
                await response.aclose()
        # Ollama reports a call that hit the output limit as complete.
        is_at_limit = reply.usage.output >= self._options.get("max_tokens", float("inf"))
        if is_at_limit or (stream.abandoned and goes_in_circles(reply.text, request)):
            reply = replace(reply, ending="cut")
        return replace(reply, native=reply.native | opaque)

    def _options_for(self, request: Request) -> dict[str, Any]:
        provider, _, model = self._name.partition("/")
        if provider == "ollama_chat" and request.must_call:
            return ollama.only_a_call(self._options, request)
        if "include" in self._options:  # Only the Responses API has it; the chat API refuses it.
            route, _ = self._litellm.main.responses_api_bridge_check(
                model,
                provider,
                tools=chat.tools(request),
                reasoning_effort=self._options.get("reasoning_effort"),
                api_base=self._api_base,
            )
            if route.get("mode") != "responses":
                return {key: value for key, value in self._options.items() if key != "include"}
        return self._options

    def _opaque(self, chunks: list[Any]) -> chat.Json:
        def message(some: list[Any]) -> chat.Json:
            whole = self._litellm.stream_chunk_builder(some)
            return dict(whole.choices[0].message.model_dump(exclude_none=True)) if whole else {}

        fields = message(chunks)
        # After streaming, this copy holds only the last fragment.
        (fields.get("provider_specific_fields") or {}).pop("thinking_blocks", None)
        if fields.get("thinking_blocks"):
            # litellm sends all thinking back first, which voids any that came after something else.
            leading = message(list(takewhile(_says_nothing, chunks)))
            fields["thinking_blocks"] = leading.get("thinking_blocks")
        return {key: fields[key] for key in _OPAQUE if fields.get(key)}

    def _messages(self, request: Request) -> list[chat.Json]:
        messages = chat.bridged(chat.messages(request, _OPAQUE), self._name)
        replies = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
        if self._name.startswith("deepseek/"):
            for position in replies:  # It wants the field back even after a reset has emptied it.
                messages[position].setdefault("reasoning_content", "")
                # litellm would leave a null out.
                messages[position]["content"] = messages[position]["content"] or ""
        if "claude" in self._name or self._name.startswith("anthropic/"):
            # The cache is searched only a short way back from a marker, so one stays where the
            # last request ended. Other providers cache unasked, and Gemini bills for markers.
            for position in {0, replies[-1] - 1 if replies else 0, len(messages) - 1}:
                messages[position]["cache_control"] = {"type": "ephemeral"}
            for message in messages:
                if "tool_call_id" in message:
                    message["tool_call_id"] = claude.call_id(message["tool_call_id"])
                for call in message.get("tool_calls", ()):
                    call["id"] = claude.call_id(call["id"])
        return messages

    async def aclose(self) -> None:
        if self._litellm:
            await self._litellm.close_litellm_async_clients()


def _prepared() -> Any:
    """Left alone, litellm reports a reply that was broken off as finished, and keeps no trace."""
    litellm = libraries.load("litellm")
    reasons = getattr(litellm.litellm_core_utils.core_helpers, "_FINISH_REASON_MAP", {})
    reasons.update(dict.fromkeys(chat.BROKEN_OFF, "length"))
    return litellm


def _says_nothing(chunk: Any) -> bool:
    return not any(choice.delta.content or choice.delta.tool_calls for choice in chunk.choices)
