"""Serve memex to other programs.

`mcp` offers the memory's own tools to another agent, over the Model Context Protocol. The
`plugin` gives Claude Code and Codex that server, and has them call the `hook` at each event.
`acp` lets an editor drive memex, over the Agent Client Protocol.
"""
