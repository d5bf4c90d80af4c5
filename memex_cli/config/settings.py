"""Merge the settings files, `MEMEX_*` variables and flags into one frozen record."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Meta, Struct

from memex_cli.config import mcp_servers
from memex_cli.config.mcp_servers import McpServer
from memex_cli.errors import UsageError, guess
from memex_cli.text import is_address, seconds_in
from memex_cli.text.documents import read_toml

REPOSITORY_FILE = ".memex.toml"

PolicyName = Literal["indexed", "chain", "summary", "mask", "window", "full"]
AdapterName = Literal["auto", "litellm"]
ProfileName = Literal["auto", "standard", "small"]
Approval = Literal["ask", "edits", "all"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
SandboxMode = Literal["on", "auto", "off"]
MemoryMode = Literal["off", "rules", "model"]
RuleName = Literal[
    "match", "repeat", "regression", "forbidden", "mistake", "reread", "loop", "unchecked"
]
Arm = Literal["selective", "always", "bank"]
Schedule = Literal["triggers", "paper"]
_Text = Annotated[str, Meta(pattern=r"^\s*[^\s\x00][^\x00]*$")]


def _doc(description: str, example: object = None) -> Meta:
    return Meta(description=description, examples=[example])


class Settings(Struct, frozen=True, kw_only=True):
    model: Annotated[
        _Text | None,
        _doc(
            "A litellm model name, or gguf/FILE_OR_REPO or hf/REPO_OR_FOLDER to run one in "
            "process. By default: the first provider whose key is set, else a running "
            "Ollama, else the embedded model.",
            "anthropic/claude-sonnet-5-5",
        ),
    ] = None
    api_base: Annotated[
        _Text | None, _doc("The address of the model's server.", "http://localhost:8000/v1")
    ] = None
    adapter: Annotated[
        AdapterName,
        _doc(
            "With auto, Claude and OpenAI-style servers are reached through their makers' "
            "clients, and all else through litellm. With litellm, every model on a server is."
        ),
    ] = "auto"
    profile: Annotated[
        ProfileName,
        _doc(
            "How the model is treated. With auto, one that is known to have under 14 billion "
            "parameters gets the aids for small models."
        ),
    ] = "auto"
    budget: Annotated[
        Annotated[int, Meta(ge=2000, le=100_000_000)] | None,
        _doc(
            "The most tokens that one request may hold. By default the smaller of 64,000 and "
            "three quarters of the model's window.",
            32000,
        ),
    ] = None
    effort: Annotated[
        Effort | None, _doc("How much the model reasons. By default, its own choice.", "high")
    ] = None
    policy: Annotated[PolicyName, _doc("What stays in the context.")] = "indexed"
    approve: Annotated[
        Approval,
        _doc(
            "What runs without asking: only reads; also sandboxed commands and edits in the "
            "repository; or all that the sandbox allows."
        ),
    ] = "edits"
    plan: Annotated[bool, _doc("Start in plan mode: change nothing, and end with a plan.")] = False
    sandbox: Annotated[
        SandboxMode, _doc("Confine commands. With auto, go without if a self-test fails.")
    ] = "auto"
    network: Annotated[bool, _doc("Let sandboxed commands use the network.")] = False
    add_dir: Annotated[
        tuple[_Text, ...], _doc("More folders that the agent may write.", ["~/.m2"])
    ] = ()
    redact: Annotated[
        bool,
        _doc("Replace what looks like a secret. Providers' keys are replaced in any case."),
    ] = True
    check: Annotated[
        _Text | None, _doc("A command that must exit 0 before the task is done.", "make test")
    ] = None
    max_steps: Annotated[int, Meta(ge=1), _doc("Stop a run after this many steps.")] = 5000
    max_cost: Annotated[float, Meta(gt=0), _doc("Stop a run at this many US dollars.")] = 100.0
    max_time: Annotated[_Text | None, _doc("Stop a run after this long.", "1h30m")] = None
    model_timeout: Annotated[
        Annotated[float, Meta(gt=0, le=86400)] | None,
        _doc(
            "Seconds that the model's server may stay silent. By default 300, or 1,800 for Ollama.",
            600,
        ),
    ] = None
    retries: Annotated[
        int,
        Meta(ge=0),
        _doc("How often a rate limit or an outage is retried. The default lasts about 25 minutes."),
    ] = 60
    keep_env: Annotated[
        tuple[_Text, ...],
        _doc("Variables that commands may see though they look like keys.", ["STRIPE_API_KEY"]),
    ] = ()
    embedder: Annotated[
        _Text,
        _doc(
            "The ONNX model that lets search match by meaning: a name on the Hugging Face hub, "
            'a folder, or "off".'
        ),
    ] = "Xenova/all-MiniLM-L6-v2"
    # In a file, these are the table `memory`.
    memory: Annotated[
        MemoryMode | None,
        _doc(
            "What reminds the agent: nothing, the rules, or also a model. By default model, "
            "or rules if the agent's model runs on this machine.",
            "rules",
        ),
    ] = None
    memory_skip: Annotated[tuple[RuleName, ...], _doc("Rules to turn off.", ["reread"])] = ()
    memory_model: Annotated[
        _Text | None,
        _doc("The memory agent's model. By default the agent's.", "anthropic/claude-haiku-4-5"),
    ] = None
    memory_api_base: Annotated[
        _Text | None,
        _doc(
            "The address of that model's server. By default api_base, if the provider is the same.",
            "http://localhost:8001/v1",
        ),
    ] = None
    memory_arm: Annotated[
        Arm, _doc("The memory agent speaks when it sees cause, at every pass, or shows its bank.")
    ] = "selective"
    memory_schedule: Annotated[
        Schedule, _doc("Run it on triggers, or as the paper does: two calls before every step.")
    ] = "triggers"
    memory_every: Annotated[
        int, Meta(ge=1), _doc("With no other trigger, run it after this many steps.")
    ] = 16
    memory_cooldown: Annotated[
        int, Meta(ge=0), _doc("The steps after a wait for it in which a failure causes no other.")
    ] = 4
    memory_timeout: Annotated[
        Annotated[float, Meta(gt=0, le=86400)] | None,
        _doc(
            "The most seconds for one pass. By default 30, or 600 for a model that runs here.", 30
        ),
    ] = None
    memory_transient: Annotated[
        bool, _doc("Remove each of its reminders after one step, which voids the provider's cache.")
    ] = False
    memory_user: Annotated[
        bool, _doc("Also recall the memories that you saved for all your repositories.")
    ] = True
    mcp: Annotated[
        dict[str, McpServer],
        _doc("MCP servers, whose tools the agent may call. They run outside the sandbox."),
    ] = {}

    @property
    def max_seconds(self) -> float | None:
        return _seconds(self.max_time) if self.max_time else None

    @property
    def secret_variables(self) -> set[str]:
        """The variables that hold the MCP servers' tokens."""
        return {name for server in self.mcp.values() for name in server.variables}


def _seconds(span: str) -> float:
    return seconds_in(span) or seconds_in(f"{span}s")


_HINTS = get_type_hints(Settings, include_extras=True)
_NOUNS = {bool: "true or false", int: "a whole number", float: "a number"}


def _kind(hint: Any) -> tuple[Any, list[Meta]]:
    """Return a setting's type without its None, and what is noted on it."""
    notes: list[Meta] = []
    while get_origin(hint) not in (None, Literal, tuple, dict):
        hint, *rest = get_args(hint)
        notes += [note for note in rest if isinstance(note, Meta)]
    return hint, notes


def _choices(hint: Any) -> tuple[str, ...]:
    kind, _ = _kind(hint)
    return get_args(kind) if get_origin(kind) is Literal else ()


def _expected(hint: Any) -> str:
    """Say what is allowed, since a person should not be shown a type expression."""
    kind, notes = _kind(hint)
    choices = _choices(hint)
    if choices:
        return f"one of {', '.join(choices)}"
    if get_origin(kind) is tuple:
        return f"a list, each item {_expected(get_args(kind)[0])}"
    bounds = [
        f" {word} {bound:,}"
        for note in notes
        for word, bound in (("above", note.gt), ("from", note.ge), ("up to", note.le))
        if bound is not None
    ]
    return _NOUNS.get(kind, "text that is not empty") + "".join(bounds)


def spelling(key: str) -> str:
    """Return a setting's key as a file has it."""
    return "memory.mode" if key == "memory" else key.replace("memory_", "memory.")


_WRITTEN = {spelling(key): key for key in _HINTS} | {"memory": "memory"}


def user_folder() -> Path:
    from platformdirs import user_config_path

    return user_config_path("memex")


def user_store() -> Path:
    from platformdirs import user_data_path

    return user_data_path("memex") / "memex.db"


def describe(key: str) -> str:
    return str(_HINTS[key].__metadata__[-1].description)


def read_file(path: Path) -> dict[str, Any]:
    """Return the checked values of a settings file."""
    table = read_toml(path)
    if isinstance(table.get("memory"), dict):
        inner = {f"memory.{key}": value for key, value in table.pop("memory").items()}
        repeated = inner.keys() & table.keys()
        if repeated:
            raise UsageError(f"{path}: {repeated.pop()} is given twice.")
        table |= inner
    unknown = table.keys() - _WRITTEN.keys()
    if unknown:
        key = min(unknown)
        hint = guess(key.lower(), _WRITTEN) or f" The keys are: {', '.join(_WRITTEN)}."
        if "key" in key.lower():
            hint = " Providers' keys come from the environment only."
        raise UsageError(f"{path}: unknown key {key!r}.{hint}")
    values: dict[str, Any] = {}
    for key, value in table.items():
        setting = _WRITTEN[key]
        if key == "mcp":
            values[setting] = mcp_servers.read(value, path)
        else:
            values[setting] = _check(setting, value, f"{path}: {key}")
    return values


def merge(weaker: Mapping[str, Any], stronger: Mapping[str, Any]) -> dict[str, Any]:
    """Lay one file's values over another's. A server replaces only the one of its own name."""
    return {**weaker, **stronger, "mcp": weaker.get("mcp", {}) | stronger.get("mcp", {})}


def read_environment(environ: Mapping[str, str]) -> dict[str, Any]:
    variables = {f"MEMEX_{key.upper()}": key for key in _HINTS if key != "mcp"}
    variables["MEMEX_MEMORY_MODE"] = "memory"  # A file calls it `memory.mode`.
    values = {}
    for name, text in environ.items():
        if not name.startswith("MEMEX_") or not text.strip():
            continue
        if name in variables:
            key = variables[name]
            is_list = isinstance(getattr(Settings(), key), tuple)
            value = [*filter(None, map(str.strip, text.split(",")))] if is_list else text
            values[key] = _check(key, value, name, strict=False)
        else:
            # Scripts may use the prefix for their own ends, so only a likely typo is an error.
            hint = guess(name.removeprefix("MEMEX_").lower(), variables.values())
            if hint:
                raise UsageError(f"{name} is not a setting.{hint}")
    return values


def read_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _check(key, value, f"--{key.replace('_', '-')}")
        for key, value in flags.items()
        if value is not None
    }


def _check(key: str, value: object, where: str, strict: bool = True) -> Any:
    """Convert a value to its setting's type, or refuse it and say `where` it was given."""
    hint = _HINTS[key]
    if isinstance(value, str):
        value = value.strip()
    try:
        checked = msgspec.convert(value, hint, strict=strict)
        msgspec.json.encode(checked)  # A shell can pass bytes that are not text.
    except (msgspec.ValidationError, UnicodeError) as error:
        near = guess(str(value).lower(), _choices(hint))
        raise UsageError(f"{where} must be {_expected(hint)}, not {value!r}.{near}") from error
    if key == "max_time" and not _seconds(checked):
        raise UsageError(f"{where} must be a time such as 90s, 45m or 1h30m, not {value!r}.")
    if key.endswith("api_base") and not is_address(checked):
        raise UsageError(f"{where} must be an address like http://localhost:8000/v1.")
    return checked


def example() -> str:
    """Write a settings file that documents every key and sets none."""
    lines = [
        f"# Settings for memex. Save them as {REPOSITORY_FILE} in a repository, or as config.toml",
        "# in your own memex settings folder. MEMEX_* variables and flags override both.",
    ]
    for key, hint in _HINTS.items():
        choices = f" One of: {', '.join(_choices(hint))}." if _choices(hint) else ""
        value = hint.__metadata__[-1].examples[0] or getattr(Settings(), key)
        lines += ["", *(f"# {line}" for line in textwrap.wrap(describe(key) + choices, 90))]
        written = f"{spelling(key)} = {msgspec.json.encode(value).decode()}"
        if key == "mcp":
            written = mcp_servers.EXAMPLE
        lines += [f"# {line}".rstrip() for line in written.splitlines()]
    return "\n".join(lines) + "\n"
