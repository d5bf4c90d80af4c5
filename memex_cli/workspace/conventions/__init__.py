"""What a repository and its user have set up for coding agents, in the files that those share.

`instructions` reads AGENTS.md and its kin, with `markdown` for their imports and repeats. `skills`
finds skills and command files, `agents` the kinds of sub-agent, and `hooks` the hooks.
 `programs` gathers all that a repository
would have memex start. Each notes in an `inventory` what it loaded and what it skipped, and `files`
says where they look.
"""
