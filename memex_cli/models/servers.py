"""Tell from a provider's name and an address whose server a request goes to."""

import re
from collections.abc import Mapping
from ipaddress import ip_address
from urllib.parse import urlsplit

from memex_cli.models.families import family_of

AZURE = ("azure", "azure_ai")
# litellm's names for programs that people run themselves.
_SELF_HOSTED = (
    *("hosted_vllm", "vllm", "lm_studio", "llamafile", "lemonade", "docker_model_runner"),
    *("oobabooga", "xinference", "triton"),
)
# Providers whose protocol any server may speak, with the variables that can give its address.
_PROTOCOLS = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
    "litellm_proxy": ("LITELLM_PROXY_API_BASE",),
    "openai_like": ("OPENAI_LIKE_API_BASE",),
    "nvidia_nim": ("NVIDIA_NIM_API_BASE",),
    "huggingface": ("HF_API_BASE", "HUGGINGFACE_API_BASE"),
    "custom_openai": (),
}
_PRIVATE_DOMAINS = (".localhost", ".local", ".lan", ".internal", ".home.arpa", ".ts.net")
_AZURE_DOMAINS = (".azure.com", ".azure.us", ".azure.cn", ".azure-api.net")
_REFUSES_STORE = re.compile(
    r"(?=.*\bstore\b).*(?:unrecognized|unknown|unsupported|not support|extra)", re.I | re.DOTALL
)


def host_of(address: str | None) -> str:
    try:
        return urlsplit(address or "").hostname or ""
    except ValueError:
        return ""


def is_own(provider: str, api_base: str | None, environ: Mapping[str, str]) -> bool:
    """Whether the server is the user's own: on this machine, or on a private network."""
    if provider not in _PROTOCOLS:
        return provider in _SELF_HOSTED
    addresses = [api_base, *map(environ.get, _PROTOCOLS[provider])]
    host = host_of(next(filter(None, addresses), None))
    try:
        return not ip_address(host).is_global
    except ValueError:
        return bool(host) and ("." not in host or host.endswith(_PRIVATE_DOMAINS))


def takes_store(name: str, api_base: str | None) -> bool:
    """Whether the request is for OpenAI's API, at OpenAI or Azure, and so can ask not to be kept.

    Azure also serves other makers' models, and some of those refuse a field that they do not know.
    """
    provider = name.partition("/")[0]
    if provider not in ("openai", *AZURE):
        return False
    family = family_of(name)
    if "/responses/" in name or (family and family.maker == "openai"):
        return True
    has_azures_path = urlsplit(api_base or "").path.startswith("/openai/")
    is_azure = provider in AZURE or host_of(api_base).endswith(_AZURE_DOMAINS) or has_azures_path
    return is_azure and not family


def refuses_store(error: BaseException | None) -> bool:
    """Whether a server does not know the field `store`, as with Azure's older API versions.

    The chat API keeps nothing unless it is asked to, so a request to it can do without the field.
    """
    is_refusal = getattr(error, "status_code", None) in (400, 422)
    return is_refusal and bool(_REFUSES_STORE.match(str(error)))
