"""The environment that commands run in."""

import re
from collections.abc import Collection, Mapping

from memex_cli import startup

_PROVIDER_KEY = re.compile(
    r"\w+_API_KEY|ANTHROPIC_AUTH_TOKEN|AWS_BEARER_TOKEN_BEDROCK|AWS_SECRET_ACCESS_KEY"
    r"|AWS_SESSION_TOKEN|AZURE_AD_TOKEN|AZURE_CLIENT_SECRET|AZURE_OPENAI_AD_TOKEN|HF_TOKEN"
    r"|HUGGING_FACE_HUB_TOKEN|REPLICATE_API_TOKEN|TOGETHER_AI_TOKEN|VERTEXAI_CREDENTIALS"
    r"|DATABRICKS_TOKEN|WATSONX_APIKEY|WATSONX_TOKEN"
)
_MODEL_PROVIDER = re.compile(
    r"ANTHROPIC|OPENAI|AZURE|GEMINI|GOOGLE_API|VERTEX|XAI|MISTRAL|CODESTRAL|DEEPSEEK|OPENROUTER|GROQ"
    r"|TOGETHER|FIREWORKS|COHERE|CEREBRAS|SAMBANOVA|DEEPINFRA|NVIDIA|MOONSHOT|DASHSCOPE|ZAI|MINIMAX"
    r"|LITELLM|OLLAMA|HOSTED_VLLM|HUGGINGFACE|WATSONX|DATABRICKS|REPLICATE"
)
# Nobody is at a command's keyboard, so nothing may wait for a pager, an editor or a password.
_UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_SEQUENCE_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PYTHONUNBUFFERED": "1",
}


def provider_keys(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if _PROVIDER_KEY.fullmatch(name)}


def is_models_key(name: str) -> bool:
    """Whether a variable surely holds a model provider's key, and is not only named like one."""
    is_likely = bool(_MODEL_PROVIDER.match(name)) or not name.endswith("_API_KEY")
    return is_likely and bool(_PROVIDER_KEY.fullmatch(name))


def command_environment(environ: Mapping[str, str], keep: Collection[str] = ()) -> dict[str, str]:
    hidden = provider_keys(environ).keys() - set(keep)
    own = startup.variables_as_found(environ)
    return {name: value for name, value in own.items() if name not in hidden} | _UNATTENDED
