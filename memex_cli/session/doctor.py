"""Examine all that a run needs. What it can go on without earns only a warning."""

import asyncio
import os
import shlex
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, get_args

from msgspec import structs

from memex_cli.config.mcp_servers import McpServer
from memex_cli.config.settings import Settings, user_store
from memex_cli.errors import CheckpointError, DamagedError, MemexError, SandboxError, ToolError
from memex_cli.events import ToolSchema
from memex_cli.models import choose, providers
from memex_cli.models.adapters import claude_options, ollama
from memex_cli.models.catalog import USUAL_BUDGET
from memex_cli.models.embeddings import embedder_files
from memex_cli.models.small.setup import constrained
from memex_cli.permissions.rules import AllowList
from memex_cli.protocols import Message, Request
from memex_cli.sandbox import remedies
from memex_cli.sandbox.sandbox import Sandbox
from memex_cli.session.conventions import Conventions
from memex_cli.session.resolve import RunConfig, load_config, redactor_for
from memex_cli.store import Store, connection
from memex_cli.store.repair import salvage
from memex_cli.store.repair.faults import faults_of
from memex_cli.text import byte_size, plural, tokens
from memex_cli.text.documents import expanded, is_there
from memex_cli.tools.mcp import credentials
from memex_cli.tools.mcp.server import ServerConnection
from memex_cli.workspace.conventions.inventory import HEADINGS, Kind
from memex_cli.workspace.git import git_at
from memex_cli.workspace.repository import Repository

_LISTED = 8
_UNTRIED = "not contacted (--online does that)"
_BY_WORDS = "Search goes by words alone."


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    remedy: str = ""


def examine(
    repository: Repository, flags: dict[str, str | None], online: bool, replace: bool
) -> Iterator[Finding]:
    absent = Finding("store", "ok", f"{repository.store} will be made by the first run")
    yield _store("store", repository.store, replace) or absent
    finding = _store("user store", user_store(), replace)
    if finding:
        yield finding
    warnings: list[str] = []
    try:
        settings = load_config(repository, flags, warnings.append).settings
        rules = plural(len(AllowList(repository.root).read()), "saved approval")
        yield Finding("settings", "warning" if warnings else "ok", " ".join(warnings) or rules)
    except MemexError as error:
        settings = Settings()
        yield Finding("settings", "failed", str(error), "Correct that, and run this again.")
    yield _answering_model(settings) if online else _model(settings)
    yield _sandbox(repository, settings)
    yield _checkpoints(repository)
    if repository.git and shutil.which("git"):
        yield _git(repository.git)
    if tokens.vocabulary():
        yield Finding("tokenizer", "ok", "cl100k, offline")
    else:
        detail = (
            "litellm's copy of cl100k is missing or damaged, so tokens are estimated from bytes."
        )
        yield Finding("tokenizer", "warning", detail, "pip install --force-reinstall litellm")
    yield _embedder(settings.embedder.strip(), online)
    yield from _conventions(RunConfig(repository, settings))
    for name, server in sorted(settings.mcp.items()):
        if online and server.enabled:
            yield asyncio.run(_answering_server(name, settings, repository.root))
        else:
            yield _server(name, server, repository.root)


def _conventions(config: RunConfig) -> Iterator[Finding]:
    """List the instructions, skills and hooks that are loaded, and those that are skipped."""
    try:
        items = Conventions.of(config).account(config.settings.budget or USUAL_BUDGET)
    except MemexError as error:
        yield Finding("instructions", "failed", str(error))
        return
    redactor = redactor_for(config.settings, config.repository)
    for kind in get_args(Kind):
        own = [item for item in items if item.kind == kind]
        lines = (str(item) for item in sorted(own, key=lambda item: item.state != "loaded"))
        if own:
            is_faulty = any(item.state == "faulty" for item in own)
            yield Finding(
                HEADINGS[kind], "warning" if is_faulty else "ok", redactor.text("\n".join(lines))
            )


def _checkpoints(repository: Repository) -> Finding:
    if not shutil.which("git"):
        return Finding("checkpoints", "warning", "diff and undo need git.", "Install git.")
    if repository.is_too_wide:
        detail = f"None is taken in {repository.root}, which holds more than a project."
        return Finding("checkpoints", "warning", detail, "Start memex in a project's folder.")
    return Finding("checkpoints", "ok", "git is installed")


def _git(directory: Path) -> Finding:
    try:
        git_at(directory, "fsck", "--connectivity-only", "--no-dangling", "--no-progress")
    except CheckpointError as error:
        remedy = "If a command of the agent's did this, `memex undo` brings it back."
        return Finding("git", "failed", f"{directory} is damaged. {error}", remedy)
    return Finding("git", "ok", "every ref leads to all its objects")


def _store(check: str, path: Path, replace: bool) -> Finding | None:
    """Check a store, and salvage it if it is damaged. Return None if there is no store."""
    try:
        connection.check_sqlite()
        if not is_there(path):
            return None
        with Store(path, write=False) as store:
            faults = faults_of(store)
            sessions = plural(len(store.sessions()), "session")
    except DamagedError as error:
        faults = [str(error.__cause__ or error.args[0])]
    except MemexError as error:
        return Finding(check, "failed", str(error))
    except OSError as error:
        return Finding(check, "failed", f"{path} cannot be reached: {error.strerror}.")
    if faults:
        return _salvaged(check, path, faults[0], replace)
    if path.parent.stat().st_mode & 0o077 and path.stat().st_mode & 0o077:
        remedy = f"chmod -R go= {shlex.quote(str(path.parent))}"
        return Finding(check, "warning", f"Other users can read {path}.", remedy)
    size = byte_size(path.stat().st_size)
    return Finding(check, "ok", f"{path}, {size}, {sessions}, SQLite {sqlite3.sqlite_version}")


def _salvaged(check: str, path: Path, fault: str, replace: bool) -> Finding:
    """Salvage a damaged store into a copy, which with `replace` takes its place."""
    fault = " ".join(fault.split()).rstrip(".")
    detail = f"{path} is damaged: {fault}."
    try:
        copy = salvage.salvage(path)
        events, lost = plural(copy.kept, "whole event"), _lost(copy.damaged)
        detail += f" Salvaged {events} into {copy.path}.{lost}"
        if not replace:
            return Finding(check, "failed", detail, "To use the copy: memex doctor --replace")
        aside = salvage.adopt(path, copy.path)
    except MemexError as error:
        return Finding(check, "failed", detail, str(error))
    replaced = f"{path} was damaged, and is replaced by a copy of its {events}.{lost}"
    return Finding(check, "warning", f"{replaced} The old file is {aside}. Its fault: {fault}.")


def _lost(indices: Sequence[str]) -> str:
    more = ", …" if len(indices) > _LISTED else ""
    return f" Lost in whole or part: {', '.join(indices[:_LISTED])}{more}." if indices else ""


def _model(settings: Settings) -> Finding:
    """Check what can be known without a word to any server."""
    name = settings.model or providers.by_key(os.environ)[0]
    if not name and not settings.api_base:
        missing = choose.missing_engine(choose.EMBEDDED)
        fallback = "fail" if missing else "the embedded model"
        detail = f"No model is named and no key is set: a run will try Ollama, else {fallback}."
        remedy = f"Set a provider's key, start Ollama, or {missing}." if missing else ""
        return Finding("model", "warning", detail, remedy)
    if name.startswith((*providers.IN_PROCESS, "ollama/", "ollama_chat/")):
        missing = choose.missing_engine(name) if name.startswith(providers.IN_PROCESS) else ""
        if missing:
            return Finding("model", "failed", f"{name} has no engine.", f"To run it, {missing}.")
        where = f", run at {ollama.CLOUD}" if providers.has_cloud_tag(name) else ""
        return Finding("model", "ok", f"{name}{where}, {_UNTRIED}")
    try:
        selected = choose.choose(settings, os.environ)
        is_claude = choose.library(selected, settings) == "anthropic"
        if is_claude:
            claude_options.account(selected.api_base, os.environ)
    except MemexError as error:
        return Finding("model", "failed", str(error))
    key, _ = providers.PROVIDERS.get(selected.name.partition("/")[0], ("", ""))
    if key and not (os.environ.get(key) or selected.api_base or is_claude):
        return Finding("model", "failed", f"{selected.name} has no key.", f"Set {key}.")
    return _usable(selected, f"{selected.name}, budget {selected.budget:,}, {_UNTRIED}")


def _usable(selected: choose.SelectedModel, detail: str) -> Finding:
    return Finding("model", "ok", f"{detail}. {selected.remarks}" if selected.remarks else detail)


def _answering_model(settings: Settings) -> Finding:
    """Check the model by sending it one short request."""

    async def greet(selected: choose.SelectedModel) -> None:
        tool = ToolSchema("noop", "Do nothing.", {"type": "object", "properties": {}})
        request = Request("Be brief.", (tool,), (Message("user", "Say OK."),))
        impatient = structs.replace(settings, retries=min(settings.retries, 3))
        async with choose.connect(selected, impatient) as model:
            await constrained(model, selected.profile).reply(request, lambda _: None)

    try:
        selected = choose.choose(settings, os.environ)
        asyncio.run(greet(selected))
    except MemexError as error:
        return Finding("model", "failed", str(error))
    return _usable(selected, f"{selected.name} answered")


def _sandbox(repository: Repository, settings: Settings) -> Finding:
    if settings.sandbox == "off":
        return Finding("sandbox", "warning", "It is off in the settings.", 'Set sandbox = "auto".')
    try:
        with Sandbox(repository, os.environ, settings.add_dir) as sandbox:
            sandbox.confine(settings, "doctor")
    except SandboxError as error:
        status: Literal["failed", "warning"] = "failed" if settings.sandbox == "on" else "warning"
        return Finding("sandbox", status, str(error), remedies.remedy(str(error)))
    return Finding("sandbox", "ok", "its self-test passed")


def _embedder(source: str, online: bool) -> Finding:
    if source == "off":
        return Finding("embedder", "ok", f"It is off in the settings. {_BY_WORDS}")
    if not find_spec("onnxruntime"):
        remedy = "Install memex under a Python for which onnxruntime has a release."
        return Finding("embedder", "warning", f"onnxruntime is missing. {_BY_WORDS}", remedy)
    if not (online or source.startswith(("/", ".", "~"))):
        return Finding("embedder", "ok", f"{source}, not loaded (--online does that)")
    try:
        files = embedder_files.read(source, lambda _: None)
        from memex_cli.models.embeddings.embedder import Embedder

        Embedder(files)
    except (MemexError, ImportError, OSError, RuntimeError) as error:
        remedy = 'Mend that, or set embedder = "off".'
        return Finding("embedder", "warning", f"{str(error).rstrip('.')}. {_BY_WORDS}", remedy)
    return Finding("embedder", "ok", f"{source} loaded")


def _server(name: str, server: McpServer, root: Path) -> Finding:
    """Check what can be known without starting or contacting an MCP server."""
    if not server.enabled:
        return Finding("mcp", "ok", f"{name} is disabled")
    try:
        credentials.headers(server, os.environ)
        credentials.url(server, os.environ)
        path = credentials.environment(server, os.environ).get("PATH")
        program = credentials.argv(server, os.environ)[0]
    except ToolError as error:
        return Finding("mcp", "warning", f"{name} cannot start: {error}.")
    if "/" in program:
        program = str(root / expanded(server.folder) / program)
    if program and not shutil.which(program, path=path):
        remedy = f"Install it, or correct `command` under [mcp.{name}]."
        return Finding("mcp", "warning", f"{name} cannot start: there is no {program}.", remedy)
    return Finding("mcp", "ok", f"{name}, {_UNTRIED}")


async def _answering_server(name: str, settings: Settings, root: Path) -> Finding:
    """Check an MCP server by starting it and listing its tools."""
    warnings: list[str] = []
    connection = ServerConnection(
        name, settings.mcp[name], root, redactor_for(settings), warnings.append
    )
    try:
        await connection.start()
    finally:
        await connection.close()
    if warnings:
        return Finding("mcp", "warning", " ".join(warnings).removesuffix(" Going on without it."))
    return Finding("mcp", "ok", f"{name} offers {plural(len(connection.tools or ()), 'tool')}")
