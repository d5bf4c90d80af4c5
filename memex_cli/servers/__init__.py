"""Serve memex to other programs.

`mcp` offers the memory's own tools to another agent, over the Model Context Protocol. `acp`
lets an editor drive memex, over the Agent Client Protocol.
"""
