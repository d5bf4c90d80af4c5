"""All that memex does differently for a small model: one with the `small` profile.

Such a model is constrained first, instead of being corrected afterwards. `replies` holds each reply
to a short thought and one valid call of the plain `tools`. `choices` narrows the calls to those
that make sense for what is in `view`, `edits` tries an edit before it is made, and `guide` puts all
this between the loop and the model. With `--check`, `checking` runs the check after each change and
`subject` tells whether the tests may change. `look_first` points at the archive. A reply
is written in a `notation`: tags or JSON. `setup` and `guiding` put it all together for a run.
"""
