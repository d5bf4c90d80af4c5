"""Let an editor drive memex, over the Agent Client Protocol.

`wire` carries JSON-RPC lines, and `server` answers the editor's requests. Each of its sessions is a
`Conversation` around a `Chat`, which `sessions` names and finds. `prompts` and `mcp_servers` turn
what the editor sends into memex's terms. `view` turns events into updates, with `calls` for a tool
call and `speech` for streamed text, and `approvals` words the gate's questions.
"""
