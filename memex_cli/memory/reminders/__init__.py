"""The proactive memory pass: rules that cost nothing, and a model that keeps a bank.

`rules` lists the rules and runs them. Each is a function of the log of `attempts`, and returns one
of the `remarks`. Before a call, it asks whether that is `forbidden`, or repeats one of the known
`mistakes`, `reverts` or `lessons`.

The `memory_agent` runs a model on a `schedule`: the `adviser` is shown a `view`, edits its
`bank`, and speaks or keeps quiet.
"""
