"""What a server is given of memex's environment: little, and its own secrets by name."""

import os
import re
from collections.abc import Mapping

from memex_cli.config.mcp_servers import REFERENCE, McpServer, problem_of_url
from memex_cli.errors import ToolError
from memex_cli.secrets.environment import is_models_key

# Enough for `npx` and `uvx` to find their caches and get through a proxy.
_INHERITED = re.compile(
    r"HOME|LOGNAME|PATH|SHELL|USER|TMPDIR|TZ|LANG|LC_[A-Z]+|XDG_[A-Z]+_(HOME|DIR)"
    r"|(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE|NODE_EXTRA_CA_CERTS"
)


def argv(server: McpServer, environ: Mapping[str, str]) -> list[str]:
    command, *args = (_expanded(text, server, environ) for text in (server.command, *server.args))
    return [os.path.expanduser(command), *args]  # noqa: PTH111 (keeps `./`)


def url(server: McpServer, environ: Mapping[str, str]) -> str:
    found = _expanded(server.url, server, environ)
    problem = problem_of_url(found) if server.url else ""
    if problem:
        raise ToolError(problem)
    return found


def environment(server: McpServer, environ: Mapping[str, str]) -> dict[str, str]:
    inherited = {name: value for name, value in environ.items() if _INHERITED.fullmatch(name)}
    given = {name: _expanded(text, server, environ) for name, text in server.env.items()}
    return inherited | given | _looked_up(server.env_from, environ)


def headers(server: McpServer, environ: Mapping[str, str]) -> dict[str, str]:
    # An empty default can leave a space at the end, which HTTP does not allow.
    found = {k: _expanded(text, server, environ).strip() for k, text in server.headers.items()}
    found |= _looked_up(server.headers_from, environ)
    if server.token_from:
        found["Authorization"] = f"Bearer {_secret(server.token_from, environ)}"
    for name, value in found.items():
        # The HTTP library would quote the value in its error, escaped and so past redaction.
        if not (value.isascii() and value.isprintable()):
            raise ToolError(f"its header {name} holds a character that HTTP does not allow")
    return found


def _expanded(text: str, server: McpServer, environ: Mapping[str, str]) -> str:
    """Replace `${VAR}` and `${VAR:-default}`, if the server asks for that."""

    def value_of(reference: re.Match[str]) -> str:
        variable, default = reference.groups()
        if default is not None and not environ.get(variable, "").strip():
            return default
        return _secret(variable, environ)

    return REFERENCE.sub(value_of, text) if server.expand else text


def _looked_up(names: Mapping[str, str], environ: Mapping[str, str]) -> dict[str, str]:
    return {name: _secret(variable, environ) for name, variable in names.items()}


def _secret(variable: str, environ: Mapping[str, str]) -> str:
    if is_models_key(variable):
        raise ToolError(
            f"{variable} is a model provider's key, and no server gets those. "
            "If it is the server's own, export it under another name"
        )
    value = environ.get(variable, "").strip()
    if not value:
        raise ToolError(f"the variable {variable} is not set")
    return value
