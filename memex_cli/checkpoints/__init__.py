"""Save the repository around each call that may write, and take a call's changes back.

A snapshot holds the working files and git's own state, in a private git directory beside the store.
Two snapshots give the changes of a call, which are sorted by who can have made them and recorded
as events. `diff` and `undo` work from those events.
"""
