"""Tell what a provider's error means: shrink, wait, fix a setting, or give up."""

import os
import re
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime

from memex_cli.errors import (
    ContextOverflowError,
    ModelError,
    ModelSettingsError,
    TransientModelError,
)
from memex_cli.text import one_line

_OVERFLOW = re.compile(
    r"prompt is too long|context[ _](length|window)[ _]exceeded|maximum context length"
    r"|exceeds? the (maximum number of tokens|available context|context)|request_too_large"
    r"|longer than the (context|maximum model) length|context size has been exceeded"
    r"|no user query found|ContextWindowExceeded|input is too long|exceed context limit"
    r"|maximum prompt length|too (many images|much media)|(request|payload|entity|body) too large"
    r"|(at most|up to|maximum( of)?|more than) \d+ image|(max\w*|limit).{0,30}number of images"
    r"|number of images.{0,60}exceed|request (payload )?size exceeds",
    re.IGNORECASE,
)
# A rate limit that no wait can meet.
_OVER_ALLOWANCE = re.compile(r"request too large for .{0,200}tokens per min", re.IGNORECASE)
_NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|balance|credits|funds)|credit balance|exceeded_current_quota"
    r"|billing_(hard_limit|not_active)|(spending|specified API usage) limit|out of credits"
    r"|all available credits|budget has been exceeded|credits are depleted|quotaId\W+\w*PerDay"
    r"|exceeded your current quota.{0,200}platform\.openai\.com",
    re.IGNORECASE,
)
_NO_KEY = re.compile(
    r"api[ _-]?key (is )?not valid|missing .{0,30}(api[ _]key|credentials)"
    r"|unable to locate credentials|default credentials were not found",
    re.IGNORECASE,
)
_NO_GOOGLE_AUTH = re.compile(r"Google Cloud SDK not found|No module named .(google|vertexai)")
_BAD_THINKING = re.compile(
    r"(?=.*(?:thinking|thought|reasoning)).*(?:signature|cannot be modified|required following)"
    r"|.*(?:encrypted[_ ]content|redacted_thinking|reasoning_details|different conversation)",
    re.IGNORECASE | re.DOTALL,
)
_IMAGES = re.compile(r"image|vision|multi-?modal|mmproj", re.IGNORECASE)
_NO_ENDPOINT = re.compile(
    r"(unknown|invalid|unsupported|no such) (url|path|route|endpoint)"
    r"|(not support|unsupported).{0,40}responses|responses.{0,40}not (supported|implemented)",
    re.IGNORECASE,
)
_WRONG_MODEL = re.compile(
    r"model.{0,80}(not found|does not exist)|(invalid|unknown) model|LLM Provider NOT provided"
    r"|does not support (tools|thinking|parameters)|UnsupportedParams",
    re.IGNORECASE,
)
_UNREACHABLE = re.compile(r"connection error|cannot connect|connection refused|connect call", re.I)
_CLIENT_PREFIX = re.compile(r"litellm\.\w+: |\w+Exception( \w+Error)? ?- ?|Error code: \d+ - ")


def classify(error: Exception, model: str, address: str | None, silence: float) -> ModelError:
    """Turn a client's exception into the kind of `ModelError` that says what to do next."""
    if isinstance(error, ModelError):
        return error
    for cause in _chain(error):
        if isinstance(cause, SilenceError | EndpointError):  # The client has wrapped our own.
            return type(cause)(str(cause))
    server = _without_credentials(address) if address else f"The provider of {model}"
    text = f"{type(error).__name__} {error}"
    said = _server_message(error)
    status = getattr(error, "status_code", None)
    overflow = _OVER_ALLOWANCE if status == 429 else _OVERFLOW
    if _is_too_large(error) or overflow.search(text):
        return ContextOverflowError(f"The server said: {said}")
    if _is_silence(error):
        return SilenceError(f"{server} sent nothing for {silence:g} s (the model_timeout setting).")
    lasting = _lasting(error, model, said)
    if lasting:
        return lasting
    if isinstance(status, int) and 400 <= status < 500 and status not in (408, 409, 429):
        return ModelError(f"{server} rejected the request ({status}): {said}")
    if _UNREACHABLE.search(text):
        return TransientModelError(f"{server} cannot be reached: {said} Check the address.")
    what = "is limiting the rate (429)" if status == 429 else "failed"
    # litellm gives a status of 500 to failures of its own too.
    is_servers = isinstance(status, int) and "APIConnectionError" not in text
    kind = OutageError if is_servers or "overloaded" in text.lower() else TransientModelError
    return kind(f"{server} {what}: {said}", _retry_after(error))


def _lasting(error: Exception, model: str, said: str) -> ModelError | None:
    """Name a fault in the account, the settings or the installation, which no wait will mend."""
    status = getattr(error, "status_code", None)
    text = f"{type(error).__name__} {error}"
    # litellm keeps the server's sentence, and leaves its code in an earlier exception.
    in_full = " ".join(f"{cause} {getattr(cause, 'body', '')}" for cause in _chain(error))
    if _NO_GOOGLE_AUTH.search(in_full):
        return ModelSettingsError(f"{model} needs Google's library. Run pip install google-auth.")
    missing = next((cause for cause in _chain(error) if isinstance(cause, ImportError)), None)
    if missing:
        return ModelSettingsError(f"{model} needs a package that is not installed: {missing}")
    if status == 402 or _NO_CREDIT.search(in_full):
        return ModelError(f"The account for {model} is out of credit or quota: {said}")
    if status in (401, 403) or _NO_KEY.search(text):
        return ModelSettingsError(
            f"The API key for {model} is missing or was refused: {said} "
            "Set the provider's key in the environment."
        )
    if status == 404 or _WRONG_MODEL.search(text):
        return ModelSettingsError(
            f"Cannot use the model {model}: {said} Check --model and --api-base."
        )
    return None


class EndpointError(ModelSettingsError):
    """The server answered in the format of another API than the one that it was asked through."""


class OutageError(TransientModelError):
    """The server is there, and says that it cannot answer now."""


class SilenceError(TransientModelError):
    """The server took the request and did not answer."""


class RunawayError(TransientModelError):
    """The reply went on past any model's limit."""


def refuses_thinking(error: ModelError) -> bool:
    """Whether the server could not verify the reasoning that was sent back to it."""
    return _status(error) in (400, 422) and bool(_BAD_THINKING.match(str(error.__cause__)[:4000]))


def refuses_images(error: ModelError, has_seen: bool) -> bool:
    """Whether a request's images may be why it failed.

    Many a server only says that a content must be a string. So until one `has_seen` an image, any
    rejection counts. llama.cpp and Ollama answer 500, and OpenRouter 404.
    """
    if isinstance(error, ContextOverflowError):
        return False
    if _IMAGES.search(str(error.__cause__)):
        return _status(error) in (400, 404, 415, 422, 500, 501)
    return _status(error) in (400, 415, 422) and not has_seen


def lacks_endpoint(error: ModelError) -> bool:
    """Whether the server has no such API as the request went to."""
    if isinstance(error, EndpointError) or _status(error) in (404, 405, 501):
        return True
    return bool(_NO_ENDPOINT.search(str(error)))


def _status(error: ModelError) -> int | None:
    return getattr(error.__cause__, "status_code", None)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """List an error and those behind it, up to any that memex had already dealt with."""
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        yield error
        seen.add(id(error))
        error = None if isinstance(error, ModelError) else error.__cause__ or error.__context__


def _is_silence(error: Exception) -> bool:
    """Whether no answer came in time. Clients also call an answer such as 504 a timeout."""
    timeouts = [cause for cause in _chain(error) if "Timeout" in type(cause).__name__]
    return error in timeouts and any(not hasattr(one, "status_code") for one in timeouts)


def _is_too_large(error: Exception) -> bool:
    """Whether an error, or one behind it, is a 413. litellm turns Anthropic's into a 400."""
    return any(getattr(cause, "status_code", None) == 413 for cause in _chain(error))


def _without_credentials(address: str) -> str:
    """Remove the user name, the password and the query from an address."""
    return re.sub(r"//[^/@]*@|\?.*", lambda match: "//" if match[0].endswith("@") else "", address)


def _server_message(error: Exception) -> str:
    """Dig the server's own sentence out of the client's wrapping."""
    text = _CLIENT_PREFIX.sub("", str(error) or type(error).__name__)
    text = text.partition("\nTraceback (most recent call last)")[0]
    match getattr(error, "body", None):
        case {"error": {"message": str(message)}} if message:
            text = message
    quoted = re.search(r"""["'](?:message|error)["']: ?(["'])(.+?)(?<!\\)\1""", text)
    if quoted:
        text = quoted[2]
    for name, value in os.environ.items():
        if len(value) >= 8 and name.endswith(("_KEY", "_TOKEN")):
            text = text.replace(value, f"${name}")
    return one_line(text, 400).rstrip(".") + "."


def _retry_after(error: Exception) -> float | None:
    """Return the seconds that the server asks to wait, if it does."""
    response = getattr(error, "response", None)
    for source in (
        getattr(error, "litellm_response_headers", None),
        getattr(response, "headers", None),
    ):
        headers = {name.lower(): value for name, value in dict(source or {}).items()}
        value = headers.get("retry-after", "").strip()
        if value:
            if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
                return float(value)
            try:
                return max(parsedate_to_datetime(value).timestamp() - time.time(), 0)
            except ValueError:
                return None
    in_body = re.search(r"retryDelay\W+([0-9]+(\.[0-9]+)?)s", str(error))  # As Google gives it.
    return float(in_body[1]) if in_body else None
