"""The tools of MCP servers. Only `client`, `stdio` and `oauth` import the SDK, which loads slowly.

`toolset` puts them before the model. A `server` is started when it is needed, and again if it is
lost. It gets its secrets from `credentials`, or from a login through `oauth`. `schemas` and
`results` convert what it sends.
"""
