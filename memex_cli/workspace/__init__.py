"""The user's repository.

`repository` finds it and its store, and `files` and `git` work on it. `overview`, `git_status`
and `project` are what the model is told of it, and `conventions` finds what it holds for agents.
`protected` lists what the agent may never touch, and `trust` keeps a cloned repository from
granting itself powers.
"""
