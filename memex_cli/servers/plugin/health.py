"""Say whether the plugin works. A user who has never connected a client gets no finding."""

import time
from collections.abc import Iterator

from memex_cli.errors import MemexError
from memex_cli.servers.hook import log
from memex_cli.servers.plugin.clients import CLIENTS, Client, to_connect
from memex_cli.session.doctor import Finding
from memex_cli.text import ago
from memex_cli.workspace.repository import Repository

_LISTED = 5
_RECENT = 7 * 86400  # Seconds.


def examine_plugin(repository: Repository) -> Iterator[Finding]:
    connected = [client for client in CLIENTS.values() if client.folder.exists()]
    yield from map(_client, connected)
    if connected and (not repository.git or repository.is_too_wide):
        yield Finding("hook", "ok", "It does nothing here, outside a project's git repository.")
    faults = [
        f"{ago(time.time() - fault.time)}, {fault.event or 'on starting'}: {fault.text}"
        for fault in reversed(log.faults())
        if fault.root in ("", str(repository.root)) and time.time() - fault.time < _RECENT
    ]
    if faults:
        remedy = f"The client went on regardless. To clear this list, delete {log.path()}."
        yield Finding("hook", "warning", "\n".join(faults[:_LISTED]), remedy)


def _client(client: Client) -> Finding:
    try:
        if to_connect(client):
            detail = f"Its plugin in {client.title} is missing, disabled or of another memex."
            return Finding(client.name, "warning", detail, f"memex connect {client.name}")
    except MemexError as error:
        remedy = f"Mend that, or run `memex connect {client.name} --remove`."
        return Finding(client.name, "warning", str(error), remedy)
    mark = log.mark_of(client.title)
    written = max(path.stat().st_mtime for path in client.folder.rglob("*.json"))
    if not mark.exists() or mark.stat().st_mtime < written:
        detail = "The plugin is installed, and has archived no session yet."
        return Finding(client.name, "warning", detail, client.afterwards)
    last = ago(time.time() - mark.stat().st_mtime)
    return Finding(client.name, "ok", f"connected; last archived {last}")
