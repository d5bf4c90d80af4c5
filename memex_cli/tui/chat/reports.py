"""What `/status`, `/context`, `/mcp` and `/jobs` say."""

import time
from collections.abc import Iterator
from typing import get_args

from memex_cli.core.fold import fold
from memex_cli.session.chat import Chat
from memex_cli.session.conventions import Conventions
from memex_cli.session.resolve import redactor_for
from memex_cli.store import Store
from memex_cli.text import ago, one_line, plural
from memex_cli.workspace.conventions.inventory import HEADINGS, Kind

_BAR = 30  # Cells, for the whole budget.


def status(chat: Chat, model: str, budget: int) -> dict[str, str]:
    """Tell the terms of the chat, and all of the set-up that is loaded or skipped."""
    settings, repository = chat.config.settings, chat.config.repository
    shell = chat.runtime.shell
    sandbox: str = settings.sandbox
    if shell:
        sandbox = "on" if shell.sandbox.layout else "off"
    terms = [f"approve {settings.approve}", f"sandbox {sandbox}"]
    terms.append(f"network {'on' if chat.has_network or sandbox == 'off' else 'off'}")
    if settings.plan:
        terms.append("plan mode")
    branch = f", on {repository.branch}" if repository.branch else ""
    rows = {
        "session": [f"s{chat.session}" if chat.session else "new"],
        "folder": [f"{repository.folder}{branch}"],
        "model": [f"{model}, budget {budget:,}, policy {settings.policy}"],
        "terms": [", ".join(terms)],
        "check": [settings.check] if settings.check else [],
    }
    items = Conventions.of(chat.config).account(budget)
    for kind in get_args(Kind):
        rows[HEADINGS[kind]] = [str(item) for item in items if item.kind == kind]
    rows["servers"] = list(_servers(chat))
    redactor = redactor_for(settings, repository)
    return {name: redactor.text("\n".join(texts)) for name, texts in rows.items() if texts}


def context(store: Store, session: int) -> str:
    """Tell what the next request is made of."""
    now = fold(store.window(session))
    budget = now.setup.budget
    parts = sorted(now.tokens_by_part().items(), key=lambda part: -part[1])
    lines = [
        f"{name:<14}{size:>8,}  {'█' * round(_BAR * size / max(budget, now.tokens))}".rstrip()
        for name, size in parts
    ]
    total = f"{now.tokens:,} of {budget:,} tokens. Ctrl+T shows the text, and /compact frees room."
    return "\n".join([total, *lines])


def servers(chat: Chat) -> str:
    items = Conventions.of(chat.config).inventory.items
    skipped = [str(one) for one in items if ".mcp.json" in one.name and one.state != "loaded"]
    none = "No MCP server is set up. Add one to .mcp.json or to the settings."
    return "\n".join([*_servers(chat), *skipped]) or none


def _servers(chat: Chat) -> Iterator[str]:
    for server in chat.runtime.servers.states(chat.config.settings.mcp):
        tools = f", {plural(server.tools, 'tool')}" if server.state == "connected" else ""
        yield f"{server.name}: {server.state}{tools}. {server.reason}".strip()


def jobs(chat: Chat) -> str:
    lines = []
    for index, job in chat.jobs:
        command = one_line(job.redactor.text(job.command), 100)
        addresses = "".join(f" · http://localhost:{port}" for port in job.ports)
        lines.append(f"{index} {command} · started {ago(time.time() - job.started)}{addresses}")
        lines += [f"    {one_line(line, 200)}" for line in job.latest_lines(3) if line.strip()]
    return "\n".join([*lines, "/jobs stop INDEX ends one."]) if lines else "No job is running."
