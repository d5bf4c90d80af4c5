"""Ask an Ollama server what it has, and keep it from truncating in silence."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

from memex_cli.errors import ModelSettingsError
from memex_cli.models import catalog
from memex_cli.models.catalog import ModelInfo
from memex_cli.models.providers import has_cloud_tag
from memex_cli.models.servers import host_of
from memex_cli.protocols import Request

CLOUD = "ollama.com"
_PORT = 11434


def address(environ: Mapping[str, str]) -> str:
    """Return the server's URL. As in Ollama, the variable may lack its scheme, host or port."""
    given = (environ.get("OLLAMA_API_BASE") or environ.get("OLLAMA_HOST") or "").strip()
    if "://" not in given:
        place, slash, path = given.partition("/")
        if place.count(":") > 1 and not place.startswith("["):
            place = f"[{place}]"
        port = re.search(r":\d+$", place)
        host = place[: port.start()] if port else place
        given = f"http://{host or '127.0.0.1'}{port[0] if port else f':{_PORT}'}{slash}{path}"
    return given.rstrip("/")


def _ask(base: str, path: str, body: dict[str, str] | None = None, wait: float = 10) -> Any:
    data = json.dumps(body).encode() if body else None
    with build_opener(ProxyHandler({})).open(base.rstrip("/") + path, data, wait) as response:
        return json.load(response)


def _installed(base: str) -> dict[str, dict[str, Any]]:
    """List the server's models by name, newest first, or none if no Ollama answers there."""
    try:
        return {model["name"]: model for model in _ask(base, "/api/tags", wait=1)["models"]}
    except (OSError, HTTPException, ValueError, KeyError, TypeError):
        return {}


def _show(base: str, name: str) -> dict[str, Any]:
    try:
        return dict(_ask(base, "/api/show", {"model": name}))
    except HTTPError as error:
        names = _installed(base)
        if error.code == 404 and names and not {name, f"{name}:latest"} & set(names):
            raise ModelSettingsError(
                f"Ollama has no model {name}. Fetch it with `ollama pull`, "
                f"or use one of: {', '.join(names)}."
            ) from error
    except (OSError, HTTPException, ValueError, TypeError):
        pass  # The first request will report this, with retries.
    return {}


def _remote_host(base: str, name: str, description: Mapping[str, Any]) -> str:
    """Name the host that Ollama sends the model's requests on to. It is empty if there is none."""
    remote = description.get("remote_host")
    if remote:
        return host_of(str(remote)) or str(remote)
    is_cloud = has_cloud_tag(name) or f".{host_of(base)}".endswith(f".{CLOUD}")
    return CLOUD if is_cloud else ""


def first_local(base: str) -> str | None:
    """Name the newest model that can call tools, and whose requests go no further than Ollama."""
    for name, listed in _installed(base).items():
        if _remote_host(base, name, listed):
            continue
        shown = _show(base, name)
        if "tools" in shown.get("capabilities", ["tools"]) and not _remote_host(base, name, shown):
            return name
    return None


def inspect(base: str, name: str) -> tuple[ModelInfo, str]:
    """Return a model's figures, and the host that runs it if Ollama does not."""
    listed = {key.lower(): model for key, model in _installed(base).items()}
    description = listed.get(name.lower()) or listed.get(f"{name.lower()}:latest", {})
    description |= _show(base, name)
    info = ModelInfo(provider="ollama", prices=catalog.FREE)
    remote_host = _remote_host(base, name, description)
    if remote_host:
        info = catalog.look_up(f"ollama_chat/{description.get('remote_model') or name}")
    details = description.get("model_info") or {}
    windows = [value for key, value in details.items() if key.endswith(".context_length")]
    info = replace(info, parameters=_parameters(description))
    if description.get("capabilities"):
        info = replace(info, sees_images="vision" in description["capabilities"])
    if windows:
        info = replace(info, window=int(windows[0]))
    return info, remote_host


def _parameters(description: Mapping[str, Any]) -> int:
    count = (description.get("model_info") or {}).get("general.parameter_count")
    if count:
        return int(count)
    details = description.get("details") or {}
    size = re.fullmatch(r"(\d+\.?\d*)([MBT])", str(details.get("parameter_size")))
    if not size:
        return 0
    scale = {"M": 1e6, "B": 1e9, "T": 1e12}[size[2]]
    return int(float(size[1]) * scale)


def structured(options: dict[str, Any], request: Request) -> dict[str, Any]:
    """Have the server sample only JSON of the request's schema, with no thinking before it."""
    body = options["extra_body"] | {"format": request.schema, "think": False}
    kept = {key: value for key, value in options.items() if key != "reasoning_effort"}
    return kept | {"extra_body": body, "temperature": request.temperature}


def options(budget: int) -> dict[str, Any]:
    """Allocate the budget and room to reply. Ollama's own default is often 4,096 tokens."""
    room = max(budget // 3, 1024)
    # As plain arguments, litellm would put these two under `options`, where they are ignored.
    refuse_overflow = {"truncate": False, "shift": False}
    # Ollama penalises repeats by default, but an edit has to repeat a file's text exactly.
    sampling = {"repeat_penalty": 1.0, "max_tokens": room}
    return {"num_ctx": budget + room, "extra_body": refuse_overflow, **sampling}
