"""Memory that outlasts a session: facts, insights and episodes, each with its evidence.

`memories` reads them as they now stand. `facts`, `episodes` and the `learner` write them, and
`evolution` fits a new one in. `recollection` and `ask` bring them back. `sharing` has the team's
file, and `upkeep` merges and retires.
"""
