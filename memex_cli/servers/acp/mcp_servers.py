"""Turn the MCP servers that an editor names into memex's own settings."""

from collections.abc import Callable, Sequence

from acp.schema import AcpMcpServer, HttpMcpServer, McpServerStdio, SseMcpServer

from memex_cli.config.mcp_json import mended
from memex_cli.config.mcp_servers import McpServer, problem_of
from memex_cli.secrets.redactor import Redactor

Named = Sequence[HttpMcpServer | SseMcpServer | AcpMcpServer | McpServerStdio]


def servers_of(
    named: Named, folder: str, redactor: Redactor, warn: Callable[[str], None]
) -> dict[str, McpServer]:
    """Return the usable servers, and teach the redactor the secrets that came with them."""
    servers: dict[str, McpServer] = {}
    for one in named:
        if isinstance(one, AcpMcpServer):
            warn(f"Going on without the MCP server {one.name}: memex has no MCP over ACP.")
            continue
        if isinstance(one, McpServerStdio):
            env = {variable.name: variable.value for variable in one.env}
            server = McpServer(command=one.command, args=tuple(one.args), env=env, folder=folder)
        else:
            headers = {header.name: header.value for header in one.headers}
            server = McpServer(url=one.url, headers=headers, sse=isinstance(one, SseMcpServer))
        lines = [f"{name}={value}" for name, value in server.env.items()]
        lines += [f"{name}: {value}" for name, value in server.headers.items()]
        redactor.spans("\n".join(lines))
        problem = problem_of(server)
        if problem:
            warn(f"Going on without the MCP server {one.name}: {problem}.")
        else:
            servers[mended(one.name, servers)] = server
    return servers
