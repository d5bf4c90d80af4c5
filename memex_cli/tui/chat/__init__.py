"""The chat. It shows the events that any other reader of the log would.

`screen` passes what is typed in the `editor` to the agent, or to one of the slash `commands`. The
agent runs on a thread of its own, so keys never wait for it, and reports by `news`. The
`conversation` turns that into `blocks`, under the `title` and above the `status`.
"""
