"""Hosted providers and Ollama, through litellm."""

import logging
import os
import warnings
from functools import cache, partial
from typing import Any

from msgspec.structs import replace

from memex_cli.errors import TransientModelError
from memex_cli.events import Reply
from memex_cli.models import chat, ollama
from memex_cli.models.calls import talks_past_call
from memex_cli.models.failures import classify
from memex_cli.protocols import OnDelta, Request

_OPAQUE = ("thinking_blocks", "reasoning_items", "provider_specific_fields")


@cache
def _litellm() -> Any:
    # Otherwise the import loads the repository's `.env` and fetches tables from the network.
    os.environ.update(
        LITELLM_MODE="PRODUCTION", LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_OFFLINE_MODE="true"
    )
    warnings.filterwarnings("ignore", module="pydantic")  # About litellm's own types.
    import litellm

    litellm.suppress_debug_info = True  # Its banner goes to standard output.
    logging.getLogger("LiteLLM").disabled = True  # Its warnings can quote arguments.
    return litellm


class LiteLLMModel:
    def __init__(
        self, name: str, api_base: str | None, options: dict[str, Any], silence: float
    ) -> None:
        self._name, self._api_base, self._silence = name, api_base, silence
        self._options = options

    async def reply(self, request: Request, on_delta: OnDelta) -> Reply:
        litellm = _litellm()
        # Leaving a stream early loses its usage, which only a model that costs nothing can spare.
        is_local = self._name.startswith("ollama_chat/")
        enough = partial(talks_past_call, request=request) if is_local else None
        stream = chat.Stream(on_delta, enough)
        options = self._options
        if is_local and request.must_call:
            options = ollama.only_a_call(options, request)
        response: Any = None

        async def opening() -> Any:
            nonlocal response
            response = await litellm.acompletion(
                model=self._name,
                api_base=self._api_base,
                messages=self._messages(request),
                tools=chat.tools(request),
                stream=True,
                stream_options={"include_usage": True},
                max_retries=0,
                timeout=self._silence + 1,
                **options,
            )
            return response

        try:
            await stream.read(opening(), self._silence)
            # litellm adds a last chunk that says "stop" to a stream that merely closed.
            finished = response.received_finish_reason or response.received_any_finish_reason
            if not (finished or stream.abandoned):
                raise TransientModelError("The stream ended before the reply did.")
            reply = stream.reply()
            whole = litellm.stream_chunk_builder(stream.chunks).choices[0].message
        except Exception as error:
            raise classify(error, self._name, self._api_base, self._silence) from error
        finally:
            if response is not None:
                await response.aclose()
        # Ollama reports a call that hit the output limit as complete.
        if reply.usage.output >= self._options.get("max_tokens", float("inf")):
            reply = replace(reply, ending="cut")
        return replace(reply, native=reply.native | _opaque(whole.model_dump(exclude_none=True)))

    def _messages(self, request: Request) -> list[chat.Json]:
        messages = chat.messages(request)
        replies = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
        if self._name.startswith("deepseek/"):
            for position in replies:  # It wants the field back even after a reset has emptied it.
                messages[position].setdefault("reasoning_content", "")
        if "claude" in self._name or self._name.startswith("anthropic/"):
            # The cache is searched only a short way back from a marker, so one stays where the
            # last request ended. Other providers cache unasked, and Gemini bills for markers.
            for position in {0, replies[-1] - 1 if replies else 0, len(messages) - 1}:
                messages[position]["cache_control"] = {"type": "ephemeral"}
        return messages

    async def aclose(self) -> None:
        if _litellm.cache_info().currsize:
            await _litellm().close_litellm_async_clients()


def _opaque(message: chat.Json) -> chat.Json:
    # After streaming, this copy holds only the last fragment.
    (message.get("provider_specific_fields") or {}).pop("thinking_blocks", None)
    return {key: message[key] for key in _OPAQUE if message.get(key)}
