"""Read a shell line without running it.

`parse` gives the plain commands of a line, and is exact enough for approval. `invocations` follows
a line into folders and nested shells, and `find` works out what that command would do. `effects`,
`file_reads`, `purpose` and `stages` only guess: for advice, for the handover, for how to show an
output, and for a verdict.
"""
