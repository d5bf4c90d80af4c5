"""The tools of MCP servers. Only `connection` and `stdio` import the SDK, which is slow to load."""
