"""Choose a model, and reach it.

`choose` selects one, with figures from the `catalog` and a `profile` for how it is treated. It is
then served by one of the `adapters`, or in this process by `local`. `retry` wraps either,
`fallbacks` leaves out what a server refuses, and `calls` makes a reply's calls safe to send back.
`seeing` loads a request's images. `small` has the aids for small models, and `embeddings` the model
behind search. `providers` and `ref` tell from a name where a model runs.
"""
