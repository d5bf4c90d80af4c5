"""Search the archive by words and by meaning.

`hybrid` is the way in. It joins the store's ranking by words with the `semantic` one, as `fusion`
says, and `snippets` picks what each hit shows. `semantic`, `matrix` and `packing` load numpy, so
they are imported only once there is an embedder. `kinds` names what a search can be held to.
`similarity` and `words` compare two short texts.
"""
