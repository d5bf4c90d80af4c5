"""Settings: what each one is, and how files, variables and flags are read.

`settings` declares every key once, with its type and description. `mcp_servers` has the tables for
MCP servers, and `mcp_json` reads those of a `.mcp.json`. `session.resolve` merges the sources for a
run, after `workspace.trust` has had its say.
"""
