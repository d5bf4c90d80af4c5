"""Run the hooks that people have written for Claude Code and Codex.

`payloads` describes a call as those agents would. `process` runs one hook, and `replies` reads what
it says. `dispatch` runs an event's hooks together, and `policy` ties them to the loop.
`workspace/conventions` reads their files.
"""
