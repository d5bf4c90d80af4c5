"""All that memex does differently for a small model: one of under 14 billion parameters.

Such a model is constrained first, instead of being corrected afterwards. `replies` holds each reply
to a short thought and one valid call. `choices` narrows the calls to those that make sense at this
step, `edits` tries an edit before it is made, and `guide` puts these between the loop and the
model. `checking` runs the user's check after each change, and `look_first` points at the archive.
"""
