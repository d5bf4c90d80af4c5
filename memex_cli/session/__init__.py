"""Turn settings into a working agent, and keep a session going from one run to the next.

`resolve` works out a run's `RunConfig`. A `runtime` holds what outlives a run, and `build` wires an
agent on it from an `AgentSpec`, with `prompting`, `environment`, `conventions`, `guidance`,
`planning`, `memory` and `sandbox` doing their parts.
`chat` strings runs together, `commands` are what a user can ask between steps, `attachments` what
comes with a message, and `answers` what a run ends on. `rewind` forks a session, `importer` stores
another agent's, `overlap` tells what is new in that, and `doctor` checks what a run would need.
"""
