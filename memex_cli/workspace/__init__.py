"""The user's files, and what the agent may do to them."""
