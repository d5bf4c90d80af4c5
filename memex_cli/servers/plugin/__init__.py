"""The plugin that puts memex inside Claude Code and Codex.

`files` says what it holds, `clients` installs and removes it, and `health` is `doctor`'s part.
"""
