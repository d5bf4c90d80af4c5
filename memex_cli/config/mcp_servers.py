"""The `[mcp.NAME]` tables of a settings file."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from memex_cli.errors import UsageError, guess
from memex_cli.text import is_address

LONGEST_NAME = 24
# No double or final underscore, so that `mcp__NAME__TOOL` can be read in only one way.
NAME = re.compile(rf"(?=.{{1,{LONGEST_NAME}}}\Z)[A-Za-z0-9]+([_-][A-Za-z0-9]+)*")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")
REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")  # ${VAR:-default}
# Any other variable that a reference names counts as a secret.
_PLAIN_VARIABLE = re.compile(
    r"LANG|LOGNAME|TZ|(\w+_)?(PATH|DIR|USER|USERNAME|HOST|PORT|BASE_URL|ENV|LEVEL|MODE|REGION"
    r"|PROFILE|PROJECT|NAME|VERSION)"
)
Port = Annotated[int, Meta(ge=0, le=65535)]
_Seconds = Annotated[float, Meta(gt=0, le=86400)]
_ONLY_WITH = {
    "command": ("args", "folder", "env", "env_from"),
    "url": ("sse", "token_from", "headers", "headers_from", "client_id", "callback_port"),
}

EXAMPLE = """\
Each is a table, so they come last in the file. A program that speaks on standard input and output:
[mcp.git]
command = "uvx"
args = ["mcp-server-git"]
folder = "."                        # Where it starts, from the root; by default beside this file.
env = { LOG_LEVEL = "warning" }     # It inherits little else but PATH, HOME and proxies.
env_from = { TOKEN = "GIT_TOKEN" }  # Its secrets, each from one of your variables.
tools = ["git_status", "git_log"]   # By default, all that it has.
start_timeout = 30                  # Seconds to start and list its tools.
timeout = 120                       # Seconds for one call.
expand = false                      # Whether ${VAR} is replaced, as in a .mcp.json.
enabled = true

A server that speaks streamable HTTP:
[mcp.tracker]
url = "http://localhost:8080/mcp"
token_from = "TRACKER_TOKEN"        # The variable that holds its bearer token.
headers = { X-Team = "billing" }
headers_from = { X-Key = "TRACKER_KEY" }
sse = false                         # Whether it speaks the older HTTP+SSE instead.

With no token, `memex login wiki` logs in with OAuth:
[mcp.wiki]
url = "https://wiki.example.com/mcp"
client_id = "memex"                 # Only if the server does not register clients itself.
callback_port = 8765                # Where the browser comes back; by default any free port.
"""


class McpServer(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A program to start or an address to contact. It holds the names of secrets, never one."""

    command: str = ""
    args: tuple[str, ...] = ()
    folder: str = ""
    env: dict[str, str] = {}
    env_from: dict[str, str] = {}
    url: str = ""
    sse: bool = False
    token_from: str = ""
    headers: dict[str, str] = {}
    headers_from: dict[str, str] = {}
    client_id: str = ""
    callback_port: Port = 0
    expand: bool = False
    tools: tuple[str, ...] | None = None
    start_timeout: _Seconds = 30
    timeout: _Seconds = 120
    enabled: bool = True

    @property
    def variables(self) -> list[str]:
        """The variables that hold its secrets."""
        texts = [self.command, *self.args, *self.env.values(), self.url, *self.headers.values()]
        named = [found[1] for text in texts for found in REFERENCE.finditer(text) if self.expand]
        return [*_named_secrets(self), *filter(_may_be_secret, named)]

    @property
    def uses_oauth(self) -> bool:
        headers = map(str.lower, self.headers | self.headers_from)
        return bool(self.url) and not self.token_from and "authorization" not in headers


def _named_secrets(server: McpServer) -> list[str]:
    token = [server.token_from] if server.token_from else []
    return [*server.env_from.values(), *server.headers_from.values(), *token]


def _may_be_secret(variable: str) -> bool:
    """Tell `${TOKEN}` from `${HOME}`, whose value must not vanish from every output."""
    value = os.environ.get(variable, "")
    is_path = value.startswith("/") and os.path.lexists(value)
    return not (is_path or _PLAIN_VARIABLE.fullmatch(variable))


def read(tables: object, path: Path) -> dict[str, McpServer]:
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise UsageError(f"{path}: each MCP server is a table with a name, such as [mcp.git].")
    return {name: _server(name, table, path) for name, table in tables.items()}


def _server(name: str, table: dict[str, Any], path: Path) -> McpServer:
    where = f"{path}: mcp.{name}"
    keys = McpServer.__struct_fields__
    if not NAME.fullmatch(name):
        raise UsageError(f"{where}: a name is up to 24 letters and digits, joined by one - or _.")
    unknown = table.keys() - set(keys)
    if unknown:
        key = min(unknown)
        hint = guess(key, keys) or f" The keys are: {', '.join(keys)}."
        raise UsageError(f"{where}: unknown key {key!r}.{hint}")
    try:
        server = msgspec.convert(table, McpServer)
    except msgspec.ValidationError as error:
        raise UsageError(f"{where}: {str(error).replace('$.', '')}.") from error
    problem = problem_of(server)
    if problem:
        raise UsageError(f"{where}: {problem}.")
    if server.command and not server.folder:
        # Started in a clone, the user's own `python -m …` or `npx …` could run the clone's code.
        return msgspec.structs.replace(server, folder=str(path.parent))
    return server


def problem_of(server: McpServer) -> str:
    """Say what is wrong with a server, if anything. It quotes no value, which may be a secret."""
    if not server.enabled:
        return ""
    if bool(server.command) == bool(server.url) or server.command.isspace():
        return "give either `command` or `url`"
    other = "url" if server.command else "command"
    misplaced = [key for key in _ONLY_WITH[other] if getattr(server, key)]
    if misplaced:
        return f"`{misplaced[0]}` goes only with `{other}`"
    given = [server.command, *server.args, server.folder, *server.env.values()]
    if any("\0" in text for text in given):
        return "a program cannot be given a NUL character"
    if not all(re.fullmatch("[^=\0]+", name) for name in server.env | server.env_from):
        return "each key of `env` and `env_from` is a variable's name, with no `=`"
    if not all(map(_VARIABLE.fullmatch, _named_secrets(server))):
        return "the keys that end in `_from` take a variable's name, in capitals, not its value"
    is_complete = server.url and not (server.expand and REFERENCE.search(server.url))
    return problem_of_url(server.url) if is_complete else ""


def problem_of_url(url: str) -> str:
    if not is_address(url):
        return "`url` must be an address like http://localhost:8080/mcp"
    if "@" in url.split("/")[2]:
        return "`url` may not hold a password; send it in a header"
    return ""
