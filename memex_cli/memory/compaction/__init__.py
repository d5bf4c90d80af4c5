"""Keep each request within the budget, by swapping old steps for a short handover.

`compactor` decides when, and `cut` works out where. What the handover says is each policy's own:
`chain` and the `baselines` are there to measure against, and `indexed` is the default. It has the
model's `summary`, a `journal` of the steps, a `ledger` of files, an index of `names`, and the
`working_set`, which is cut from each file's `known_text` and serves the model's `wishes` first.
`touches` tells those what each event did to a file. `messages` and `carry_over` have what must
survive under every policy.
"""
