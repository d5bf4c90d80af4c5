"""`memex hook`: one event of Claude Code or Codex, in a process of its own.

`main` reads the `exchange`, and sees to it that the client is never held up. `guest` archives the
client's session and answers, with the `handover` after a compaction. Most calls match none of the
`signs` of a known mistake, and end before any library has loaded. Faults go to the `log`.
"""
